"""The paper's experiment on WorldClim, and its claims beside what the experiment gives."""
