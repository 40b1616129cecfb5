"""The tables and figures of docs/findings.md: one function for each study."""
