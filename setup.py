from setuptools import find_packages, setup

# configs/ lies beside the package in the checkout, and inside it once installed.
setup(packages=[*find_packages(include=["treated", "treated.*"]), "treated.configs"])
