"""`import treated`, where the full distribution does not provide it.

`treated-guard` keeps its copy of the package in `_treated_guard/`, so that neither distribution
removes the other's code. Python prefers the full one's `treated/` to this file.
"""

import runpy
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, module_from_spec, spec_from_file_location


def _package() -> ModuleSpec:
    # An editable install of the full distribution has a finder that is asked too late.
    for finder in sys.meta_path[sys.meta_path.index(PathFinder) + 1 :]:
        spec = finder.find_spec("treated", None)
        if spec and spec.submodule_search_locations:
            return spec
    return spec_from_file_location("treated", find_spec("_treated_guard").origin)


_spec = _package()
sys.modules["treated"] = module_from_spec(_spec)
_spec.loader.exec_module(sys.modules["treated"])

if __name__ == "__main__":
    runpy.run_module("treated", run_name="__main__", alter_sys=True)
