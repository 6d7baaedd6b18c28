"""Run at a kernel's start, to give the whole notebook the stand-in GPU."""

import os
import runpy

try:
    _stand_in = runpy.run_path(os.path.join(os.path.dirname(__file__), "stand_in_gpu.py"))
    _whole_kernel = _stand_in["stand_in_gpu"]()
    _whole_kernel.__enter__()
    _stand_in["leave_out_probes"]()
except BaseException:
    os._exit(1)  # a kernel would go on without it, and every notebook would pass
del os, runpy
