"""The typed queries behind the reports. They count and sum; rates are the analysis's job."""
