"""Each thing that a user can do, written once for the API and the dashboard. `base.py` has the contract."""
