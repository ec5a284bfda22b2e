"""The one likelihood, under which terms are fitted whatever the noise."""
