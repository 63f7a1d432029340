"""One adapter for each framework, the kit that they are built from, and the table of them all."""

from chainslo._guard import guard


def install() -> None:
    # Only now, so that `import chainslo` costs a program that has it turned off next to nothing.
    from chainslo._frameworks.supported import Adapter

    for adapter in Adapter.all:
        adapter.install()


def uninstall() -> None:
    from chainslo._frameworks.supported import Adapter

    for adapter in Adapter.all:
        with guard:
            adapter.uninstall()
