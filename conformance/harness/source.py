"""Copies of the source outside the checkout, and cheap builds of them."""

from pathlib import Path

from harness.process import REPO, Command, run


def git_url(origin: Path) -> str:
    """Makes a repository, and returns its URL. Its one commit is the checkout as it is, without what git ignores."""
    git: Command = ["git", "--git-dir", origin, "--work-tree", REPO, "-c", "user.name=tests", "-c", "user.email="]
    env = {"GIT_CONFIG_GLOBAL": "/dev/null"}
    run(["git", "init", "--bare", origin], env)
    run([*git, "add", "--all"], env)
    run([*git, "commit", "--message", "The checkout"], env)
    return origin.as_uri()


def in_place_of_checkout(folder: Path, script: str) -> Command:
    """Returns a command that runs a shell script in a copy of the source, which it sees at the checkout's path.

    Go's cache knows a package by its folder, so elsewhere all of Tarn would be compiled again.
    The mount is private to the script, and hides the checkout from it.
    """
    steps = f'mount --bind "$1" "$2"\ncd "$2"\n{script}'
    return ["unshare", "--map-root-user", "--mount", "sh", "-ec", steps, "sh", folder, REPO]
