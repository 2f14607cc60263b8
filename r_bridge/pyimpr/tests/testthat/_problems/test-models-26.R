# Extracted from test-models.R:26

# 
# Failed to extract test: 
# Failed to find test at line 26.
