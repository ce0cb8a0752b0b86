"""A real git repository to run jobs on."""

import os
import subprocess

_ENV = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    **{f"GIT_{role}_NAME": "Tester" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "tester@localhost" for role in ("AUTHOR", "COMMITTER")},
}


class Repository:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True)
        self.git("init", "--initial-branch=main")
        self.commit({"README.md": "Kernels\n"})

    def git(self, *arguments):
        done = subprocess.run(
            ["git", *arguments], cwd=self.folder, env=_ENV, check=True, capture_output=True
        )
        return done.stdout.decode().strip()

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)

    def commit(self, files):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", "Change")
        self.head = self.git("rev-parse", "HEAD")
        return self.head

    def add_submodule(self, path, url, sha):
        (self.folder / path).mkdir()
        self.git("update-index", "--add", "--cacheinfo", f"160000,{sha},{path}")
        for key, value in [("path", path), ("url", url)]:
            self.git("config", "--file=.gitmodules", f"submodule.{path}.{key}", value)
        return self.commit({})
