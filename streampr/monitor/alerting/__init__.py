"""Alerts: the rules, the estimates that they use while labels come, and their delivery.

`watch` is the entry point, and `inputs` says what it is given. From there:

- `provisional` learns label `delays`, makes an `assessment` of each waiting period and an
  `estimation` of its figures; `amending` puts those into the tables.
- `figure_alerts` follows each of the `figure_rules` through a `comparison`, which rests on
  `significance` and healthy `variation`, and words its `findings`. `builtin` has the other rules.
- The `board` keeps every alert's record, and `delivery` posts its changes to `receivers`.
"""
