# micromamba create -f environment.yml, from the repository's root. pip installs the pinned rest.
name: uqlib
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - -c constraints.txt
      - -e .[book,test]
