"""All SQL: connections, migrations, the span writer, the rollup and typed queries. Private."""
