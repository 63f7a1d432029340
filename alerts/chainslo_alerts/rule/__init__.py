"""The statistics that open and end a burn. Pure functions of counts, with no queries."""
