"""`owlake sql`, for tests that give it settings of their own."""

import os
import subprocess


class Owlake:
    def __init__(self, home, *flags, **variables):
        self.command = [os.environ["OWLAKE_TEST_BINARY"], "sql", "--home", home, "--format=csv", *flags]
        self.variables = variables

    def run(self, sql, *flags):
        command = [*self.command, *flags, sql]
        return subprocess.run(command, env=os.environ | self.variables, capture_output=True, text=True, check=False)

    def lines(self, sql, *flags):
        done = self.run(sql, *flags)
        assert done.returncode == 0, done.stderr
        return done.stdout.replace('"', "").splitlines()

    def rows(self, sql, *flags):
        return self.lines(sql, *flags)[1:]

    def error(self, sql, *flags):
        done = self.run(sql, *flags)
        assert done.returncode == 1, done
        return done.stderr
