"""A target that is 92% zeros: hospital spending in the RAND health insurance experiment."""

import uqlib

from .common import report
from .tables import from_r

#: What was known before the year's spending.
INPUTS = "site coins tookphys year black income xage female educdec num mhi disea physlm ghindx"
INPUTS += " child lfam idp hlthg hlthf hlthp"

if __name__ == "__main__":
    table = from_r("sampleSelection", "RandHIE").sample(frac=1, random_state=0)
    X, y = table[INPUTS.split()], table["inpdol"]
    model = uqlib.IntervalRegressor(random_state=0).fit(X[:5000], y[:5000])
    checks = uqlib.evaluate(model, X[5000:], y[5000:]).checks
    rows = [
        [name.replace(">", "&gt;"), f"{check.model:.4g}", f"{check.reference:.4g} {check.against}"]
        for name, check in checks.iterrows()
    ]
    top = model.predict_quantiles(X[5000:], [0.9995]).max() / y[:5000].max()
    note = (
        "`inpdol` of sampleSelection's `RandHIE`, with 5,000 rows to fit and the rest to test. The "
        f"highest 99.95% quantile is {top:.1f} times the largest training target."
    )
    report("zeros", ["", "the model", "against"], rows, note)
