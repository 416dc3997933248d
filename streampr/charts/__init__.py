"""Charts and the report page. Import the modules by name: only some of them load Altair."""
