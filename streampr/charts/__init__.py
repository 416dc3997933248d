"""Charts and reports. Import the modules by name: only some of them load Altair or Jinja2.

`api` has the public chart functions. `report` writes a `content.ReportContent` in one of three
forms: `page`, `markdown` or `picture`. These take their sentences and tables from `wording`, and
their charts from `drawing`.
"""
