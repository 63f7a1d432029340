"""Who may do what: tokens, sessions, and the middleware that every request passes."""
