from symserver.cli.main import main

raise SystemExit(main())
