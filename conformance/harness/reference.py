"""Apache's reference REST server, with its tables on local disk."""

from pathlib import Path

from harness.process import HERE, Command, Process, component, free_port


def start_reference(folder: Path) -> tuple[Process, str]:
    """Returns the server and its address. Its warehouse is `warehouse` in the folder."""
    port = free_port()
    command: Command = ["java", "-cp", f"{component('reference')}/*", HERE / "jvm/peers/Reference.java"]
    process, url = Process([*command, str(port), folder], folder / "log"), f"http://127.0.0.1:{port}"
    process.wait_for(f"{url}/v1/config")
    return process, url
