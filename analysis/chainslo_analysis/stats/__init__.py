"""The statistics behind the reports. Pure functions of counts, with no queries."""
