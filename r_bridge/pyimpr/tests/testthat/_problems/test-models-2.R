# Extracted from test-models.R:2

# 
# Failed to extract test: 
# Failed to find test at line 2.
