"""Reads Anthropic's messages, which Bedrock also passes on."""

from typing import Any

from chainslo._frameworks.clients.readers import ResponseReader


class MessagesReader(ResponseReader):
    must_finish = reads_replies = True

    def read(self, response: dict[str, Any]) -> None:
        self._read_head(response)
        self.finish_reason = response.get("stop_reason")
        self.replies = [{"role": "assistant", "content": response.get("content")}]

    def _read_head(self, message: dict[str, Any]) -> None:
        # The usage counts the searches, and those that failed are free.
        self.model, self.report = message.get("model"), message.get("usage")

    def read_event(self, event: dict[str, Any]) -> None:
        kind, delta = event.get("type"), event.get("delta") or {}
        if kind == "content_block_delta":
            self.add_text(delta.get("text"))
            if event.get("index") in self._calls:
                self.add_call(event["index"], None, delta.get("partial_json"))
        elif kind == "content_block_start" and event["content_block"].get("type") == "tool_use":
            self.add_call(event.get("index"), event["content_block"].get("name"), None)
        elif kind == "message_start":
            self._read_head(event["message"])
            self.add_text(None)
        elif kind == "message_delta":
            counts = {name: count for name, count in (event.get("usage") or {}).items() if count}
            self.report = {**(self.report or {}), **counts}
            self.finish_reason = delta.get("stop_reason")
        elif kind == "message_stop":
            self.is_whole = True
        elif kind == "error":
            self.fail(event.get("error"))
