import subprocess
import sys

import pytest


@pytest.mark.parametrize(("adapter", "library"), [("sklearn", "sklearn"), ("dask", "distributed")])
def test_an_adapter_names_its_missing_extra(adapter, library):
    program = f"import sys; sys.modules[{library!r}] = None; import nearspace.{adapter}"
    errors = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert errors.endswith(f"pip install 'nearspace[{adapter}]'\n")
