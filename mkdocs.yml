site_name: batchwell
theme:
  # Otherwise each page would fetch fonts from another site.
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false
            docstring_options: { warnings: false }
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false
nav:
  - Start: [index.md, install.md, tutorial.md, moving.md, glossary.md]
  - Kinds of data:
      [tokens.md, mixing.md, pictures.md, sound.md, video.md, netcdf.md, zarr.md, single-cell.md,
       windows.md, text.md, strings.md, parquet.md, folders.md, graphs.md]
  - Running a job: [storage.md, devices.md, distributed.md, scale.md, training.md, slow.md]
  - Reference:
      [datasets.md, loaders.md, tape.md, cli.md, api.md, rust.md, formats.md, limits.md, stored.md]
  - The project: [performance.md, benchmarks.md, design.md, developing.md]
