"""One table of the paths and names that lead elsewhere: short ones, and released ones that moved.

Nothing here imports a module until someone asks for it.
"""

import sys
from functools import partial
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

#: Each line has a path that users write, the module that it leads to, and any names.
#:
#: * With no names, the path and all below it are that module, for ``import`` as well.
#: * With names, the module at the path gets them from the other one. ``old=new`` is a renaming.
#:
#: Paths are inside ``uqlib``, which is written ``.``, unless they start with ``sklearn``.
TABLE = """
datasets                  experiments.datasets
epistemic                 experiments.epistemic
plots                     experiments.plots
runs                      experiments.runs
estimators                tabular.estimators
learners                  tabular.learners
scorers                   tabular.scorers
tables                    tabular.tables
targets                   tabular.targets
.                         tabular.estimators          BayesianRegressor CrossFitRegressor
.                         tabular.estimators          DeepEnsembleRegressor EvidentialRegressor
.                         tabular.estimators          EvidentialQuantileRegressor IntervalRegressor
.                         tabular.estimators          GaussianProcessRegressor MCDropoutRegressor
.                         tabular.estimators          PrefitRegressor RBARegressor fit_many load
.                         tabular.evaluation          evaluate
.                         tabular.tables              UnfamiliarRowsWarning read_table
.                         experiments.pixels          map_pixels predict_pixels
metrics                   tabular.scorers             auroc mae r2 rmse

chain                     tabular.chain
evaluation                tabular.evaluation
rows                      tabular.rows
saving                    tabular.saving
storage                   training.storage
datasets                  tabular.tables              read_table
datasets.cells            tabular.tables.cells
datasets.cells            tabular.tables.legacy       convert
datasets.reading          tabular.tables.reading
estimators                experiments.pixels          predict_pixels
estimators.base           tabular.chain               CHUNK_ROWS
estimators.base           tabular.learners.base       in_chunks
estimators.columns        tabular.tables.columns
estimators.columns        tabular.tables.values       as_numbers
estimators.encoding       tabular.legacy
estimators.encoding       tabular.tables              as_table as_target
estimators.files          tabular.saving.files
estimators.interval       tabular.learners.folds      MOST_SCORES
estimators.pixels         experiments.pixels
learners.pixels           experiments.pixels
distributions             tabular.targets             Blend Bounded Support Transformed
distributions             tabular.legacy              TwoSided
distributions.bounded     tabular.bounds
distributions.composed    tabular.composed
distributions.conformal   distributions.scores        conformal_rank conformal_scores
distributions.quantiles   distributions.base          integrated_pinball
distributions.sides       distributions.scores
distributions.sides       distributions               EachSide
distributions.sides       tabular.legacy              TwoSided
learners                  tabular.learners            Team=PredictorBatch
learners.base             tabular.learners            Team=PredictorBatch
learners.base             tabular.learners.rows       row_hashes
learners.crossfit         tabular.learners.crossfit   Folds=FittedBlend
learners.forest           tabular.learners.forest     Trees=FittedForest
learners.linear           tabular.learners.linear     Line=FittedRidge
learners.mlp              tabular.learners.mlp        Networks=FittedMLP Stack=FittedStack
learners.rba              tabular.learners.rba        Attending=FittedRBA
learners.variational      tabular.learners.variational Draws=FittedBayesianMLP
learners.gaussian_process tabular.learners.gaussian_process Process=MaternProcess
learners.gaussian_process tabular.learners.gaussian_process Posterior=FittedGaussianProcess
rows                      tabular.rows                Fitted=TrainingRowHashes
saving.format2            tabular.saving.structure
saving.format2            tabular.saving.schema       PARTS=FORMAT_2_CLASSES
runs.grid                 experiments.runs.probes     StaleRecordsError
"""

_MODULES: dict[str, str] = {}
_NAMES: dict[str, dict[str, tuple[str, str]]] = {}


def _full_path(path: str) -> str:
    return path if path.startswith("sklearn") else f"uqlib.{path}".rstrip(".")


def _destination(path: str) -> str | None:
    """The module that a path leads to, by its longest start that is in the table."""
    if path in _MODULES or not path:
        return _MODULES.get(path)
    parent, _, name = path.rpartition(".")
    package = _destination(parent)
    return package and f"{package}.{name}"


def _look_up(path: str, name: str) -> Any:
    """The ``__getattr__`` of the module at ``path``."""
    if name in _NAMES.get(path, {}):
        module, new_name = _NAMES[path][name]
        return getattr(import_module(module), new_name)
    if f"{path}.{name}" in _MODULES:
        return import_module(f"{path}.{name}")
    if path == "uqlib" and name in ("tabular", "experiments"):
        return import_module(f"uqlib.{name}")
    raise AttributeError(f"module {path!r} has no attribute {name!r}")


class _Alias(Loader):
    """Makes ``import uqlib.runs`` give the very module ``uqlib.experiments.runs``, not a copy."""

    def find_spec(self, path: str, *_: Any) -> ModuleSpec | None:
        destination = _destination(path)
        if real := destination and find_spec(destination):
            return ModuleSpec(path, self, is_package=bool(real.submodule_search_locations))
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(str(_destination(module.__name__)))
        _attach_names()

    def get_code(self, path: str) -> Any:
        """For ``python -m uqlib.datasets``."""
        real: Any = find_spec(str(_destination(path)))
        return real.loader.get_code(real.name)


def _attach_names() -> None:
    """Give every module that is loaded its names from the table."""
    for path in _NAMES:
        if module := sys.modules.get(_destination(path) or path):
            vars(module)["__getattr__"] = partial(_look_up, path)


def install() -> None:
    """Read the table, and put it into effect."""
    for line in filter(None, TABLE.splitlines()):
        path, module, *names = line.split()
        path, module = _full_path(path), _full_path(module)
        if not names:
            _MODULES[path] = module
            _NAMES.setdefault(path.rpartition(".")[0], {})  # the parent offers it as an attribute
        for name in names:
            old_name, _, new_name = name.partition("=")
            _NAMES.setdefault(path, {})[old_name] = module, new_name or old_name
    sys.meta_path.insert(0, _Alias())
    _attach_names()
