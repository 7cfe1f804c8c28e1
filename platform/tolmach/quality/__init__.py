"""The paper's quality control: rank translations for a person to look at."""
