"""The messages that go out, and one module per service that can take them."""
