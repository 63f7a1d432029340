"""What every adapter needs. `docs/adding-a-framework.md` shows how the parts fit."""
