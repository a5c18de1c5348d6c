from edge_runtime.cli.main import main

raise SystemExit(main())
