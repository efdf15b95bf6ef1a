"""Git repositories that answer to GitHub's URLs."""

import os
import secrets
import socketserver
import subprocess

from lab.machine import run
from lab.serving import Background, as_bytes

UPSTREAM = "https://github.com/"
AUTHOR = "Lab <lab@lab.invalid> 1700000000 +0000"


def git_environment():
    """Nothing from the caller's own git: a hook that runs the tests sets GIT_DIR, for one."""
    identity = {"GIT_COMMITTER_NAME": "Lab", "GIT_COMMITTER_EMAIL": "lab@lab.invalid"}
    return {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", **identity}


class GitServer(Background, socketserver.ThreadingTCPServer):
    """Hands each connection to `git daemon`, and counts them."""

    def __init__(self, address, folder):
        super().__init__((address, 0), None)
        self.connections = 0
        self.gitconfig = f'[url "git://{address}:{self.server_address[1]}/"]\n\tinsteadOf = {UPSTREAM}\n'
        self._folder = folder
        self.start()

    def repo(self, name):
        return Repo(self._folder / f"{name}.git", UPSTREAM + name)

    def process_request(self, request, client_address):
        self.connections += 1
        super().process_request(request, client_address)

    def finish_request(self, request, client_address):
        request.setblocking(True)
        daemon = ["git", "daemon", "--inetd", "--export-all", "--informative-errors", "--log-destination=none"]
        streams = {"stdin": request, "stdout": request, "stderr": subprocess.DEVNULL}
        subprocess.run([*daemon, f"--base-path={self._folder}"], env=git_environment(), **streams)


class Checkout:
    """A user's own clone, with a working tree."""

    def __init__(self, folder, *init_options, origin=None):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        if origin:
            self.git("clone", "--quiet", *init_options, f"file://{origin.folder}", ".")
        elif not (folder / ".git").exists():
            self.git("init", "--quiet", "--initial-branch=main", *init_options)

    def git(self, *arguments):
        identity = {"GIT_AUTHOR_NAME": "Lab", "GIT_AUTHOR_EMAIL": "lab@lab.invalid"}
        options = ["-C", self.folder, "-c", "core.fsync=none", "-c", "protocol.file.allow=always"]
        return os.fsdecode(run("git", *options, *arguments, text=False, env=git_environment() | identity)).strip()

    def write(self, files):
        """None deletes a file."""
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if content is None else path.write_bytes(as_bytes(content))

    def commit(self, files=None):
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message=Change")
        return self.git("rev-parse", "HEAD")


class Repo:
    def __init__(self, folder, url):
        self.url = url
        self._folder = folder
        if not folder.exists():
            folder.mkdir(parents=True)
            self._git("init", "--bare", "--initial-branch=main", "--template=")
            # As on GitHub.
            self._git("config", "uploadpack.allowFilter", "true")
            self._git("config", "uploadpack.allowReachableSHA1InWant", "true")

    def commit(self, files, branch="main", executable=(), submodules=None):
        """Commit on top of the branch, whose other files stay; None deletes a file. A new branch starts empty."""
        return self._commit(files, branch, executable, submodules or {}, parent=self.tip(branch))

    def commit_folder(self, folder, changes=None):
        """Commit the files of a folder of the machine to main, with these changes."""
        paths = {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
        files = {name: path.read_bytes() for name, path in paths.items()}
        executable = {name for name, path in paths.items() if os.access(path, os.X_OK)}
        return self.commit({**files, **(changes or {})}, executable=executable)

    def force_push(self, files, branch="main", executable=(), submodules=None):
        """Replace the branch with unrelated history. Commits that no other ref holds are gone for good."""
        commit = self._commit(files, branch, executable, submodules or {}, parent=None)
        self._prune()
        return commit

    def propose(self, number, files):
        """A pull request, whose commit is on no branch."""
        self._git("update-ref", f"refs/pull/{number}/head", self.commit(files, "proposal"))
        self.delete_branch("proposal")

    def tip(self, branch="main"):
        """The branch's commit, or "" if there is no such branch."""
        return self._git("for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}")

    def delete_branch(self, branch):
        self._git("update-ref", "-d", f"refs/heads/{branch}")
        self._prune()

    def tag(self, name, commit, annotated=True):
        self._git("tag", "--force", *(["--annotate", f"--message={name}"] if annotated else []), name, commit)

    def _commit(self, files, branch, executable, submodules, parent):
        if submodules:
            sections = (f'[submodule "{p}"]\n\tpath = {p}\n\turl = {r.url}\n' for p, (r, _) in submodules.items())
            files = {**files, ".gitmodules": "".join(sections)}
        # The message is unique, so that the same files never give the same commit twice.
        stream = [f"commit refs/heads/{branch}\ncommitter {AUTHOR}\n", data(f"Change {secrets.token_hex(4)}")]
        if parent:
            stream.append(f"from {parent}\n")
        for path, content in files.items():
            mode = 755 if path in executable else 644
            stream += [f"D {path}\n"] if content is None else [f"M {mode} inline {path}\n", data(content)]
        stream += [f"M 160000 {commit} {path}\n" for path, (_, commit) in submodules.items()]
        self._git("fast-import", "--quiet", "--force", input=b"".join(map(as_bytes, stream)))
        return self._git("rev-parse", f"refs/heads/{branch}")

    def _prune(self):
        self._git("gc", "--quiet", "--prune=now")

    def _git(self, *arguments, input=None):
        options = ["--git-dir", self._folder, "-c", "core.fsync=none"]
        return run("git", *options, *arguments, input=input, text=False, env=git_environment()).decode().strip()


def data(content):
    content = as_bytes(content)
    return b"data %d\n%b\n" % (len(content), content)
