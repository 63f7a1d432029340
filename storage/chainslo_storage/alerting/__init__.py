"""What alerts read about runs, and where they keep incidents, deliveries and silences."""
