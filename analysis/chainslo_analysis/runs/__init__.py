"""The reports that show runs one by one."""
