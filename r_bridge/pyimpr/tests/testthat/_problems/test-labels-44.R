# Extracted from test-labels.R:44

# 
# Failed to extract test: 
# Failed to find test at line 44.
