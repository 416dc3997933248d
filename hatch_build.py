"""The build hook that compiles streampr/stream/engine/ with mypyc.

Without a C compiler the wheel is pure Python, and runs the same files interpreted.
"""

import runpy
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SETUP = """
from mypyc.build import mypycify
from setuptools import setup

options = ["--config-file=", "--ignore-missing-imports"]
modules = mypycify([*options, *{sources!r}], group_name="{package}.shared", debug_level="0")
for module in modules:  # a newer compiler's warning is no reason to run interpreted
    module.extra_compile_args = [flag for flag in module.extra_compile_args if flag != "-Werror"]
setup(name="{package}", packages=[], ext_modules=modules, script_args=["build_ext", "--inplace"])
"""


class CompileEngine(BuildHookInterface):
    def initialize(self, version, build_data):
        engine = runpy.run_path(str(Path(self.root, "streampr/stream/engine/__init__.py")))
        self.scratch = Path(tempfile.mkdtemp())
        package = self.scratch / engine["build_name"]()
        package.mkdir()
        (package / "__init__.py").write_text('"""streampr.stream.engine, compiled by mypyc."""\n')
        sources = [shutil.copy(source, package) for source in engine["SOURCES"]]
        (self.scratch / "setup.py").write_text(SETUP.format(sources=sources, package=package.name))
        build = subprocess.run(
            [sys.executable, "setup.py"], cwd=self.scratch, capture_output=True, text=True
        )
        if build.returncode:
            output = (build.stdout + build.stderr)[-2000:]
            self.app.display_warning(
                f"{output}\nstreampr's engine will run interpreted, and slowly"
            )
            return
        files = [
            package / "__init__.py",
            *package.glob(f"*{sysconfig.get_config_var('EXT_SUFFIX')}"),
        ]
        # An editable install gets them too, in site-packages, so the source tree stays clean.
        included = "force_include_editable" if version == "editable" else "force_include"
        build_data[included].update({str(file): f"{package.name}/{file.name}" for file in files})
        build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version, build_data, artifact_path):
        shutil.rmtree(self.scratch)
