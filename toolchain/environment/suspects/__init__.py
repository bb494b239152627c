"""`--dependencies`: finds the native packages that a program loads, and builds them instrumented."""
