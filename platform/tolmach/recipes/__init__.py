"""The paper's systems, as compositions of stages."""
