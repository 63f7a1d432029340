"""Responses in each provider's documented shapes. Every one is for 1,000 tokens in and 200 out."""

import json
import struct
from binascii import crc32

HELLO = [{"role": "user", "content": "hello"}]
PRICED = {"model_calls": 1, "input_tokens": 1000, "output_tokens": 200, "unpriced_calls": 0}
SOUND = {"outcome": "completed", "ending": None, **PRICED}
SONNET = "claude-sonnet-4-5"


def response(*output, text="done", **fields):
    said = [{"type": "output_text", "text": text, "annotations": []}]
    usage = {
        "input_tokens": 1000,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens": 200,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": 1200,
    }
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": "gpt-4o-mini",
        "status": "completed",
        "output": [
            *output,
            {
                "type": "message",
                "id": "m",
                "role": "assistant",
                "status": "completed",
                "content": said,
            },
        ],
        "usage": usage,
        **fields,
    }


def response_events():
    begun = {**response(), "status": "in_progress", "output": [], "usage": None}
    return [
        {"type": "response.created", "sequence_number": 0, "response": begun},
        {"type": "response.completed", "sequence_number": 1, "response": response()},
    ]


def vectors(tokens, size=3, model="text-embedding-3-large"):
    data = [{"object": "embedding", "index": 0, "embedding": [0.125] * size}]
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return {"object": "list", "data": data, "model": model, "usage": usage}


def message(text="done", stop="end_turn", **usage):
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": SONNET,
        "content": [{"type": "text", "text": text}],
        "stop_reason": stop,
        "usage": {"input_tokens": 1000, "output_tokens": 200, **usage},
    }


def message_events():
    begun = {**message(stop=None, output_tokens=1), "content": []}
    return [
        {"type": "message_start", "message": begun},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "text_delta", "text": "done"},
        },
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": {"output_tokens": 200},
        },
        {"type": "message_stop"},
    ]


def content(*parts, finish="STOP", **usage):
    said = {"role": "model", "parts": list(parts) or [{"text": "done"}]}
    counts = {"promptTokenCount": 1000, "candidatesTokenCount": 150, "thoughtsTokenCount": 50}
    return {
        "candidates": [{"content": said, "finishReason": finish}],
        "usageMetadata": {**counts, **usage},
        "modelVersion": "gemini-2.5-flash",
    }


CONVERSE_USAGE = {"inputTokens": 1000, "outputTokens": 200, "totalTokens": 1200}


def conversed(stop="end_turn"):
    said = {"role": "assistant", "content": [{"text": "done"}]}
    return {"output": {"message": said}, "stopReason": stop, "usage": CONVERSE_USAGE}


def aws_events(*events):
    """Pairs of a type and a payload, in AWS's binary framing."""
    frames = b""
    for kind, payload in events:
        named = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
        headers = b"".join(
            bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
            for name, value in named.items()
        )
        body = json.dumps(payload).encode()
        frame = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
        frame += struct.pack(">I", crc32(frame)) + headers + body
        frames += frame + struct.pack(">I", crc32(frame))
    return frames
