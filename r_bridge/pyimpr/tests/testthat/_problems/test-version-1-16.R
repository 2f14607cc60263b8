# Extracted from test-version-1.R:16

# 
# Failed to extract test: 
# Failed to find test at line 16.
