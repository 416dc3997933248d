"""Alerts: the rules, the test behind them, and their delivery. `alerter` is the entry point.

- `builtin_rules` are always on, and `figure_rules` are those of `--alert` and `--baseline`.
- A `rule_checker` follows one of the latter from period to period. Its test of `significance`
  pools periods into `spans` and allows for `healthy_variation`. `explanations` words the result.
- `alerts` keeps the record of each, and the `webhook` posts their changes.
"""
