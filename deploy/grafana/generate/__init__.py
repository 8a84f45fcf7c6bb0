"""The code that the dashboards are made from. `make dashboards` runs it."""
