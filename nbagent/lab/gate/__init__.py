"""`nbagent eval`: a module's agent on a file of cases, as a step of CI that passes or fails."""
