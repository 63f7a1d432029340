"""The only exceptions that chainslo raises into a running agent."""


class BudgetExceeded(Exception):
    """A run reached a cap of its `Budget`.

    `cap` is the name of the budget's field, `limit` its value and `used` what the run had spent.
    `tool` names the tool for `max_calls_per_tool`.
    """

    __module__ = "chainslo"

    def __init__(
        self, cap: str, limit: float, used: float, chain: str = "", tool: str | None = None
    ) -> None:
        # Passing every argument on lets the error cross process pools and task queues.
        super().__init__(cap, limit, used, chain, tool)
        self.cap = cap
        self.limit = limit
        self.used = used
        self.chain = chain
        self.tool = tool

    def __str__(self) -> str:
        cap = self.cap if self.tool is None else f"{self.cap}[{self.tool!r}]"
        return f"chain {self.chain!r} reached {cap}={self.limit:.10g} (used {self.used:.10g})"


class BudgetStop(BaseException):
    """Carries `BudgetExceeded` past a framework's `except Exception`, up to its caller."""

    def __init__(self, error: BudgetExceeded) -> None:
        super().__init__(error)
        self.error = error
