"""The `casereel` command, run as a user runs it."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from casereel.demo.operation import MODEL
from casereel.query.sql import query
from casereel.store.store import Store
from casereel_cli.arguments import parser


@dataclass
class Casereel:
    store: Path

    def line(self, *arguments):
        return [sys.executable, "-m", "casereel_cli", *map(str, arguments), "--store", str(self.store)]

    def call(self, *arguments, status=None, **options):
        done = subprocess.run(self.line(*arguments), capture_output=True, text=True, timeout=600, **options)
        assert "Traceback" not in done.stderr
        assert status in (None, done.returncode), done.stderr
        return done

    def ok(self, *arguments, **options):
        return self.call(*arguments, status=0, **options)

    def here(self, *arguments):
        """In this process, which saves a second. Returns the JSON that it prints and its messages, or raises."""
        parsed = parser().parse_args([*map(str, arguments), "--format", "json", "--store", str(self.store)])
        module, function = parsed.command.split(".")
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as said:
            assert getattr(import_module(f"casereel_cli.{module}"), function)(parsed) == 0, said.getvalue()
        return json.loads(out.getvalue() or "null"), said.getvalue()

    def run(self, *arguments, status=0, **options):
        """With the demo model in FP32 and one worker, unless the arguments say otherwise. Other tests have the rest."""
        usual = "--model", MODEL, "--precision", "fp32", "--workers", 1
        return self.call("run", *usual, *arguments, status=status, **options)

    def opened(self):
        return Store(self.store)

    def rows(self, text):
        with self.opened() as store, query(store, text) as result:
            return list(result.rows)

    def column(self, text):
        return [value for (value,) in self.rows(text)]

    def bouts(self, case_id):
        return self.column(f"SELECT label FROM bouts WHERE case_id = '{case_id}' ORDER BY start_s")
