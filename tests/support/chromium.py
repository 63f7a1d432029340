import shutil

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


def find_chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser")
