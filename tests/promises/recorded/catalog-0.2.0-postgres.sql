-- The secret of the token ci is sym_4e8413161bde1621d352af3974a91aa84f0f2577c8762fbe98f284c0ec785488.
-- The secret of the token reader is sym_8b36670354cb33c43f63d593169a68015eae8b1ee900b2ebb0e06b21ea121bbd.
SELECT pg_catalog.set_config('search_path', '', false);
CREATE FUNCTION public.log_delete_aliases() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO changes (key) SELECT OLD.alias; RETURN NULL; END $$;
CREATE FUNCTION public.log_delete_files() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO changes (key) SELECT coalesce(OLD.build_id, OLD.digest) UNION ALL SELECT alias FROM aliases WHERE file = OLD.id; RETURN NULL; END $$;
CREATE FUNCTION public.log_delete_origins() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO changes (key) SELECT build_id FROM files WHERE id = OLD.file AND build_id IS NOT NULL UNION ALL SELECT alias FROM aliases WHERE file = OLD.file; RETURN NULL; END $$;
CREATE FUNCTION public.log_delete_pins() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO changes (key) SELECT OLD.build_id; RETURN NULL; END $$;
CREATE FUNCTION public.log_delete_repositories() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO changes (key) SELECT 'repositories:'; RETURN NULL; END $$;
CREATE FUNCTION public.log_delete_repository_indexes() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO changes (key) SELECT 'repositories:'; RETURN NULL; END $$;
CREATE FUNCTION public.log_delete_tokens() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO changes (key) SELECT 'tokens:'; RETURN NULL; END $$;
CREATE FUNCTION public.log_insert_aliases() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO changes (key) SELECT NEW.alias; RETURN NULL; END $$;
CREATE FUNCTION public.log_insert_files() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO changes (key) SELECT coalesce(NEW.build_id, NEW.digest) UNION ALL SELECT alias FROM aliases WHERE file = NEW.id; RETURN NULL; END $$;
CREATE FUNCTION public.log_insert_origins() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO changes (key) SELECT build_id FROM files WHERE id = NEW.file AND build_id IS NOT NULL UNION ALL SELECT alias FROM aliases WHERE file = NEW.file; RETURN NULL; END $$;
CREATE FUNCTION public.log_insert_pins() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO changes (key) SELECT NEW.build_id; RETURN NULL; END $$;
CREATE FUNCTION public.log_insert_repositories() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO changes (key) SELECT 'repositories:'; RETURN NULL; END $$;
CREATE FUNCTION public.log_insert_repository_indexes() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO changes (key) SELECT 'repositories:'; RETURN NULL; END $$;
CREATE FUNCTION public.log_insert_tokens() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO changes (key) SELECT 'tokens:'; RETURN NULL; END $$;
CREATE FUNCTION public.log_update_aliases() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO changes (key) SELECT OLD.alias UNION SELECT NEW.alias; RETURN NULL; END $$;
CREATE FUNCTION public.log_update_files() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO changes (key) SELECT coalesce(OLD.build_id, OLD.digest) UNION ALL SELECT alias FROM aliases WHERE file = OLD.id UNION SELECT coalesce(NEW.build_id, NEW.digest) UNION ALL SELECT alias FROM aliases WHERE file = NEW.id; RETURN NULL; END $$;
CREATE FUNCTION public.log_update_origins() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO changes (key) SELECT build_id FROM files WHERE id = OLD.file AND build_id IS NOT NULL UNION ALL SELECT alias FROM aliases WHERE file = OLD.file UNION SELECT build_id FROM files WHERE id = NEW.file AND build_id IS NOT NULL UNION ALL SELECT alias FROM aliases WHERE file = NEW.file; RETURN NULL; END $$;
CREATE FUNCTION public.log_update_pins() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO changes (key) SELECT OLD.build_id UNION SELECT NEW.build_id; RETURN NULL; END $$;
CREATE FUNCTION public.log_update_repositories() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO changes (key) SELECT 'repositories:' UNION SELECT 'repositories:'; RETURN NULL; END $$;
CREATE FUNCTION public.log_update_repository_indexes() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO changes (key) SELECT 'repositories:' UNION SELECT 'repositories:'; RETURN NULL; END $$;
CREATE FUNCTION public.log_update_tokens() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO changes (key) SELECT 'tokens:' UNION SELECT 'tokens:'; RETURN NULL; END $$;
CREATE TABLE public.aliases (
    alias text NOT NULL COLLATE pg_catalog."C",
    file bigint NOT NULL
);
CREATE TABLE public.changes (
    id bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    txid bigint DEFAULT txid_current() NOT NULL
);
ALTER TABLE public.changes ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.changes_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.files (
    id bigint NOT NULL,
    digest text NOT NULL COLLATE pg_catalog."C",
    build_id text COLLATE pg_catalog."C",
    size bigint NOT NULL,
    stored_size bigint NOT NULL,
    trust smallint NOT NULL,
    added_at bigint NOT NULL,
    facts text NOT NULL COLLATE pg_catalog."C",
    has_dwarf smallint NOT NULL,
    layout_hash text COLLATE pg_catalog."C",
    code_hash text COLLATE pg_catalog."C",
    awaits_sources smallint NOT NULL,
    facts_version smallint DEFAULT 1 NOT NULL
);
ALTER TABLE public.files ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.files_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.leases (
    name text NOT NULL COLLATE pg_catalog."C",
    holder text NOT NULL COLLATE pg_catalog."C",
    ends_at double precision NOT NULL,
    is_finished smallint NOT NULL
);
CREATE TABLE public.needs (
    companion text NOT NULL COLLATE pg_catalog."C",
    file bigint NOT NULL
);
CREATE TABLE public.offered_sources (
    added_at bigint NOT NULL,
    is_private smallint DEFAULT 0 NOT NULL,
    family bytea,
    name text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL COLLATE pg_catalog."C",
    size bigint NOT NULL,
    stored_size bigint NOT NULL,
    trust smallint NOT NULL,
    path bytea NOT NULL,
    member bytea NOT NULL,
    mtime bigint NOT NULL,
    kind text COLLATE pg_catalog."C",
    members bytea,
    package_release text COLLATE pg_catalog."C"
);
CREATE TABLE public.origins (
    id bigint NOT NULL,
    file bigint NOT NULL,
    path bytea NOT NULL,
    member bytea NOT NULL,
    mtime bigint NOT NULL,
    family bytea,
    name bytea,
    package bytea,
    kind text COLLATE pg_catalog."C",
    members bytea,
    package_release text COLLATE pg_catalog."C",
    stated_package bytea
);
ALTER TABLE public.origins ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.origins_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.pins (
    build_id text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.properties (
    name text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.removals (
    digest text NOT NULL COLLATE pg_catalog."C",
    ends_at double precision NOT NULL
);
CREATE TABLE public.repositories (
    key text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    attempted_at double precision NOT NULL,
    refreshed_at double precision,
    error text COLLATE pg_catalog."C",
    failures bigint NOT NULL,
    revision text COLLATE pg_catalog."C",
    state text COLLATE pg_catalog."C",
    valid_until double precision,
    packages bigint,
    build_ids bigint
);
CREATE TABLE public.repository_indexes (
    key text NOT NULL COLLATE pg_catalog."C",
    revision text NOT NULL COLLATE pg_catalog."C",
    content bytea NOT NULL
);
CREATE TABLE public.sources (
    file bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL COLLATE pg_catalog."C",
    size bigint NOT NULL,
    stored_size bigint NOT NULL,
    trust smallint NOT NULL,
    path bytea NOT NULL,
    member bytea NOT NULL,
    mtime bigint NOT NULL,
    kind text COLLATE pg_catalog."C",
    members bytea,
    package_release text COLLATE pg_catalog."C"
);
CREATE TABLE public.symserver_state (
    version integer,
    writes double precision,
    pruned_txid bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.tokens (
    name text NOT NULL COLLATE pg_catalog."C",
    hash text NOT NULL COLLATE pg_catalog."C",
    scopes text NOT NULL COLLATE pg_catalog."C",
    created_at bigint NOT NULL
);
CREATE TABLE public.uses (
    build_id text NOT NULL COLLATE pg_catalog."C",
    used_at bigint NOT NULL
);
CREATE TABLE public.visits (
    directory bytea NOT NULL,
    name bytea NOT NULL,
    fingerprint text NOT NULL COLLATE pg_catalog."C",
    error text COLLATE pg_catalog."C",
    retry smallint NOT NULL,
    scan_version smallint DEFAULT 1 NOT NULL
);
CREATE TABLE public.worker_deaths (
    key text NOT NULL COLLATE pg_catalog."C",
    file bigint NOT NULL,
    deaths bigint NOT NULL,
    died_at double precision NOT NULL,
    aside_until bigint NOT NULL,
    cause text NOT NULL COLLATE pg_catalog."C"
);
INSERT INTO public.aliases VALUES ('htlhash-97f6848eca8fce8e6b49047e44a5c8e6', 3);
INSERT INTO public.aliases VALUES ('htlhash-49d45375f47b75e5037f1a3d387f525b', 7);
INSERT INTO public.aliases VALUES ('htlhash-110ecaae29a84b15be9a86ec47911393', 8);
INSERT INTO public.aliases VALUES ('htlhash-76f9eb4b2df55af8e427dd6998df35d5', 9);
INSERT INTO public.aliases VALUES ('htlhash-943b47ae87ebaf44d4a0fb6150c6dbe7', 10);
INSERT INTO public.aliases VALUES ('dwo:dc464d6ba84e62df', 11);
INSERT INTO public.changes VALUES (1, '67805069b9d0f7161a6d0b0cda48eba8af532e0b', 728);
INSERT INTO public.changes VALUES (2, '94d5cab6f5fe3422a447ab15436e7a672bc0c09a', 728);
INSERT INTO public.changes VALUES (3, 'aaaaaaaaaaaaaaaaaaaa/bbbbbbbbbbbbbbbbbbbb/cccccccccccccccccccc/dddddddddddddddddddd', 728);
INSERT INTO public.changes VALUES (4, '1d068522735ee11ed65eb018e02a78377c9fe516', 728);
INSERT INTO public.changes VALUES (5, '95671fa2b623780888609c6c305d730bb8699ff3', 728);
INSERT INTO public.changes VALUES (6, '06de78fc9c3a039b2841f6c6d2acbc788a4ca085', 728);
INSERT INTO public.changes VALUES (7, '06de78fc9c3a039b2841f6c6d2acbc788a4ca085', 728);
INSERT INTO public.changes VALUES (8, '1d068522735ee11ed65eb018e02a78377c9fe516', 728);
INSERT INTO public.changes VALUES (9, '67805069b9d0f7161a6d0b0cda48eba8af532e0b', 728);
INSERT INTO public.changes VALUES (10, '94d5cab6f5fe3422a447ab15436e7a672bc0c09a', 728);
INSERT INTO public.changes VALUES (11, 'aa35c29a1b833eb62b0f1981ec4503dde3f061ede7bace99415c9c37fa6f2d99', 728);
INSERT INTO public.changes VALUES (12, 'htlhash-97f6848eca8fce8e6b49047e44a5c8e6', 728);
INSERT INTO public.changes VALUES (13, 'htlhash-49d45375f47b75e5037f1a3d387f525b', 728);
INSERT INTO public.changes VALUES (14, 'htlhash-110ecaae29a84b15be9a86ec47911393', 728);
INSERT INTO public.changes VALUES (15, 'htlhash-76f9eb4b2df55af8e427dd6998df35d5', 728);
INSERT INTO public.changes VALUES (16, 'htlhash-943b47ae87ebaf44d4a0fb6150c6dbe7', 728);
INSERT INTO public.changes VALUES (17, 'dwo:dc464d6ba84e62df', 728);
INSERT INTO public.changes VALUES (18, '67805069b9d0f7161a6d0b0cda48eba8af532e0b', 728);
INSERT INTO public.changes VALUES (19, '94d5cab6f5fe3422a447ab15436e7a672bc0c09a', 728);
INSERT INTO public.changes VALUES (20, 'aaaaaaaaaaaaaaaaaaaa/bbbbbbbbbbbbbbbbbbbb/cccccccccccccccccccc/dddddddddddddddddddd', 728);
INSERT INTO public.changes VALUES (21, 'htlhash-97f6848eca8fce8e6b49047e44a5c8e6', 728);
INSERT INTO public.changes VALUES (22, '1d068522735ee11ed65eb018e02a78377c9fe516', 728);
INSERT INTO public.changes VALUES (23, '95671fa2b623780888609c6c305d730bb8699ff3', 728);
INSERT INTO public.changes VALUES (24, '06de78fc9c3a039b2841f6c6d2acbc788a4ca085', 728);
INSERT INTO public.changes VALUES (25, '06de78fc9c3a039b2841f6c6d2acbc788a4ca085', 728);
INSERT INTO public.changes VALUES (26, 'htlhash-49d45375f47b75e5037f1a3d387f525b', 728);
INSERT INTO public.changes VALUES (27, '1d068522735ee11ed65eb018e02a78377c9fe516', 728);
INSERT INTO public.changes VALUES (28, 'htlhash-110ecaae29a84b15be9a86ec47911393', 728);
INSERT INTO public.changes VALUES (29, '67805069b9d0f7161a6d0b0cda48eba8af532e0b', 728);
INSERT INTO public.changes VALUES (30, 'htlhash-76f9eb4b2df55af8e427dd6998df35d5', 728);
INSERT INTO public.changes VALUES (31, '94d5cab6f5fe3422a447ab15436e7a672bc0c09a', 728);
INSERT INTO public.changes VALUES (32, 'htlhash-943b47ae87ebaf44d4a0fb6150c6dbe7', 728);
INSERT INTO public.changes VALUES (33, 'dwo:dc464d6ba84e62df', 728);
INSERT INTO public.changes VALUES (34, 'tokens:', 744);
INSERT INTO public.changes VALUES (35, 'tokens:', 745);
INSERT INTO public.changes VALUES (36, '1d068522735ee11ed65eb018e02a78377c9fe516', 746);
INSERT INTO public.changes VALUES (37, 'abababababababababababababababababababab', 746);
INSERT INTO public.changes VALUES (38, 'f40369e790b9db98911019eb04c98aa928f3a4e4', 748);
INSERT INTO public.changes VALUES (39, 'f40369e790b9db98911019eb04c98aa928f3a4e4', 748);
INSERT INTO public.changes VALUES (40, 'c65a0fb7e74ffd2c9fc3a0f9aacb0f6a24b0a68b', 749);
INSERT INTO public.changes VALUES (41, 'c65a0fb7e74ffd2c9fc3a0f9aacb0f6a24b0a68b', 749);
INSERT INTO public.changes VALUES (42, 'fd54d5aa0112760b77af49308da7e6c75ab1adf2', 750);
INSERT INTO public.changes VALUES (43, 'fd54d5aa0112760b77af49308da7e6c75ab1adf2', 750);
INSERT INTO public.files VALUES (3, 'b48add9ba167702690c74a39c1b7951facf5bb75ad178cc5b680b28518cddb18', 'aaaaaaaaaaaaaaaaaaaa/bbbbbbbbbbbbbbbbbbbb/cccccccccccccccccccc/dddddddddddddddddddd', 1576, @stored:b48add9ba167702690c74a39c1b7951facf5bb75ad178cc5b680b28518cddb18@, 3, 1700086394, '{"machine":62,"symbol_level":0,"symbol_count":0,"is_executable":true,"is_debuginfo":false,"has_dwarf":false,"layout_hash":"0a72fdf8f4b695af","code_hash":"82020d5c","build_id":"aaaaaaaaaaaaaaaaaaaa/bbbbbbbbbbbbbbbbbbbb/cccccccccccccccccccc/dddddddddddddddddddd","version":3,"embedded_tables":["go"],"content_id":"htlhash-97f6848eca8fce8e6b49047e44a5c8e6","has_go_code":true}', 0, '0a72fdf8f4b695af', '82020d5c', 0, 3);
INSERT INTO public.files VALUES (7, 'f78a708da04434405dae950d91916bb696a1e7aef75068eb0d48d679742c5185', '06de78fc9c3a039b2841f6c6d2acbc788a4ca085', 728, @stored:f78a708da04434405dae950d91916bb696a1e7aef75068eb0d48d679742c5185@, 3, 1700086394, '{"machine":62,"symbol_level":0,"symbol_count":0,"is_executable":true,"is_debuginfo":false,"has_dwarf":false,"layout_hash":"5318ece00d7a0815","code_hash":"64d81960","build_id":"06de78fc9c3a039b2841f6c6d2acbc788a4ca085","version":3,"content_id":"htlhash-49d45375f47b75e5037f1a3d387f525b"}', 0, '5318ece00d7a0815', '64d81960', 0, 3);
INSERT INTO public.files VALUES (8, 'b6e1d06e4c6eb812a3b457a6570508db95eb3230d9282ff27245eed4659fd25b', '1d068522735ee11ed65eb018e02a78377c9fe516', 728, @stored:b6e1d06e4c6eb812a3b457a6570508db95eb3230d9282ff27245eed4659fd25b@, 3, 1700086394, '{"machine":62,"symbol_level":0,"symbol_count":0,"is_executable":true,"is_debuginfo":false,"has_dwarf":false,"layout_hash":"5318ece00d7a0815","code_hash":"70adf9d2","build_id":"1d068522735ee11ed65eb018e02a78377c9fe516","version":3,"content_id":"htlhash-110ecaae29a84b15be9a86ec47911393"}', 0, '5318ece00d7a0815', '70adf9d2', 0, 3);
INSERT INTO public.files VALUES (9, '01d60e66877fc90ab88b89a5d59f0ffd7bca559c591c281afa250b4d9cce0ec4', '67805069b9d0f7161a6d0b0cda48eba8af532e0b', 728, @stored:01d60e66877fc90ab88b89a5d59f0ffd7bca559c591c281afa250b4d9cce0ec4@, 3, 1700086394, '{"machine":62,"symbol_level":0,"symbol_count":0,"is_executable":true,"is_debuginfo":false,"has_dwarf":false,"layout_hash":"5318ece00d7a0815","code_hash":"a3cca49b","build_id":"67805069b9d0f7161a6d0b0cda48eba8af532e0b","version":3,"content_id":"htlhash-76f9eb4b2df55af8e427dd6998df35d5"}', 0, '5318ece00d7a0815', 'a3cca49b', 0, 3);
INSERT INTO public.files VALUES (10, '1a31c932c3dc3ec97836d3d461301ecf81a539e8def480ca73a3957c3d4b8379', '94d5cab6f5fe3422a447ab15436e7a672bc0c09a', 728, @stored:1a31c932c3dc3ec97836d3d461301ecf81a539e8def480ca73a3957c3d4b8379@, 3, 1700086394, '{"machine":62,"symbol_level":0,"symbol_count":0,"is_executable":true,"is_debuginfo":false,"has_dwarf":false,"layout_hash":"5318ece00d7a0815","code_hash":"6d723da2","build_id":"94d5cab6f5fe3422a447ab15436e7a672bc0c09a","version":3,"content_id":"htlhash-943b47ae87ebaf44d4a0fb6150c6dbe7"}', 0, '5318ece00d7a0815', '6d723da2', 0, 3);
INSERT INTO public.files VALUES (11, 'aa35c29a1b833eb62b0f1981ec4503dde3f061ede7bace99415c9c37fa6f2d99', NULL, 536, @stored:aa35c29a1b833eb62b0f1981ec4503dde3f061ede7bace99415c9c37fa6f2d99@, 3, 1700086394, '{"machine":62,"symbol_level":0,"symbol_count":0,"is_executable":false,"is_debuginfo":true,"has_dwarf":false,"layout_hash":"fd73a361fc47b7e8","code_hash":"","build_id":null,"version":3,"aliases":["dwo:dc464d6ba84e62df"]}', 0, 'fd73a361fc47b7e8', NULL, 0, 3);
INSERT INTO public.files VALUES (14, '5845847555a0ac02e23929a939eff3c7a90b4264de102b223d0125b63ba92980', 'fd54d5aa0112760b77af49308da7e6c75ab1adf2', 1512, @stored:5845847555a0ac02e23929a939eff3c7a90b4264de102b223d0125b63ba92980@, 1, 1700086399, '{"machine":62,"symbol_level":3,"symbol_count":4,"is_executable":false,"is_debuginfo":true,"has_dwarf":true,"layout_hash":"5318ece00d7a0815","code_hash":"","build_id":"fd54d5aa0112760b77af49308da7e6c75ab1adf2","version":3}', 1, '5318ece00d7a0815', NULL, 0, 3);
INSERT INTO public.files VALUES (1, '44e3b2cdfbed7277484f12b87029637a2cb9a07d8cfdf936b80fed6467a59a56', '67805069b9d0f7161a6d0b0cda48eba8af532e0b', 1050368, @stored:44e3b2cdfbed7277484f12b87029637a2cb9a07d8cfdf936b80fed6467a59a56@, 3, 1700086394, '{"machine":62,"symbol_level":3,"symbol_count":4,"is_executable":false,"is_debuginfo":true,"has_dwarf":true,"layout_hash":"5318ece00d7a0815","code_hash":"","build_id":"67805069b9d0f7161a6d0b0cda48eba8af532e0b","version":3}', 1, '5318ece00d7a0815', NULL, 0, 3);
INSERT INTO public.files VALUES (2, '2c7c282cce8ad9eee465437bb1d4d6e641bac1e2c8c8c162c9b518383ac36211', '94d5cab6f5fe3422a447ab15436e7a672bc0c09a', 1632, @stored:2c7c282cce8ad9eee465437bb1d4d6e641bac1e2c8c8c162c9b518383ac36211@, 3, 1700086394, '{"machine":62,"symbol_level":3,"symbol_count":4,"is_executable":false,"is_debuginfo":true,"has_dwarf":true,"layout_hash":"5318ece00d7a0815","code_hash":"","build_id":"94d5cab6f5fe3422a447ab15436e7a672bc0c09a","version":3,"needs":["dwo:dc464d6ba84e62df"]}', 1, '5318ece00d7a0815', NULL, 0, 3);
INSERT INTO public.files VALUES (4, '4992b8d0db6f6d4062e0013d5ac9080e50faa2dc951bfb58092e8a86218e4c4e', '1d068522735ee11ed65eb018e02a78377c9fe516', 1600, @stored:4992b8d0db6f6d4062e0013d5ac9080e50faa2dc951bfb58092e8a86218e4c4e@, 3, 1700086394, '{"machine":62,"symbol_level":3,"symbol_count":4,"is_executable":false,"is_debuginfo":true,"has_dwarf":true,"layout_hash":"5318ece00d7a0815","code_hash":"","build_id":"1d068522735ee11ed65eb018e02a78377c9fe516","version":3,"needs":["95671fa2b623780888609c6c305d730bb8699ff3"]}', 1, '5318ece00d7a0815', NULL, 0, 3);
INSERT INTO public.files VALUES (5, 'a5513deb7cb5d441668a3f10a390697ee60bb6e66fff53d510dc41fae6818d5f', '95671fa2b623780888609c6c305d730bb8699ff3', 640, @stored:a5513deb7cb5d441668a3f10a390697ee60bb6e66fff53d510dc41fae6818d5f@, 3, 1700086394, '{"machine":62,"symbol_level":0,"symbol_count":0,"is_executable":false,"is_debuginfo":true,"has_dwarf":true,"layout_hash":"fd73a361fc47b7e8","code_hash":"","build_id":"95671fa2b623780888609c6c305d730bb8699ff3","version":3}', 1, 'fd73a361fc47b7e8', NULL, 0, 3);
INSERT INTO public.files VALUES (6, 'd5d5e7c45286332a0dbd03fb0d8f37e9a80dd414b2251061a184888e7c08adbc', '06de78fc9c3a039b2841f6c6d2acbc788a4ca085', 1520, @stored:d5d5e7c45286332a0dbd03fb0d8f37e9a80dd414b2251061a184888e7c08adbc@, 3, 1700086394, '{"machine":62,"symbol_level":3,"symbol_count":4,"is_executable":false,"is_debuginfo":true,"has_dwarf":true,"layout_hash":"5318ece00d7a0815","code_hash":"","build_id":"06de78fc9c3a039b2841f6c6d2acbc788a4ca085","version":3}', 1, '5318ece00d7a0815', NULL, 0, 3);
INSERT INTO public.files VALUES (12, '7f1b9308f74dfa0cb935eb455c8d6cf26caa8bddffc9ee146adf35b830204cdf', 'f40369e790b9db98911019eb04c98aa928f3a4e4', 1512, @stored:7f1b9308f74dfa0cb935eb455c8d6cf26caa8bddffc9ee146adf35b830204cdf@, 2, 1700086399, '{"machine":62,"symbol_level":3,"symbol_count":4,"is_executable":false,"is_debuginfo":true,"has_dwarf":true,"layout_hash":"5318ece00d7a0815","code_hash":"","build_id":"f40369e790b9db98911019eb04c98aa928f3a4e4","version":3}', 1, '5318ece00d7a0815', NULL, 0, 3);
INSERT INTO public.files VALUES (13, '68f2d3ec2b15e1533b6da31a35cb5263177f82ef078621dfd6d02ae68d13a9e4', 'c65a0fb7e74ffd2c9fc3a0f9aacb0f6a24b0a68b', 231, @stored:68f2d3ec2b15e1533b6da31a35cb5263177f82ef078621dfd6d02ae68d13a9e4@, 2, 1700086399, '{"machine":0,"symbol_level":0,"symbol_count":6,"is_executable":false,"is_debuginfo":false,"has_dwarf":false,"layout_hash":"","code_hash":"","build_id":"c65a0fb7e74ffd2c9fc3a0f9aacb0f6a24b0a68b","format":"kallsyms","version":3,"is_kallsyms":true}', 0, NULL, NULL, 0, 3);
INSERT INTO public.leases VALUES ('read 7aeb52d380e154a21b78476292918ca0', 'a9b80ebe37b9bbc8', 1700086394.565542, 1);
INSERT INTO public.leases VALUES ('read ad02d9e7b58646e1d52016696842e0b3', 'a9b80ebe37b9bbc8', 1700086394.565542, 1);
INSERT INTO public.leases VALUES ('read bd462c561253660903e70261e662bc66', 'a9b80ebe37b9bbc8', 1700086394.565542, 1);
INSERT INTO public.leases VALUES ('read 1dcdbcfe395f4234049a55fb93f0aa6a', 'a9b80ebe37b9bbc8', 1700086394.565542, 1);
INSERT INTO public.leases VALUES ('read 8ec810e12625e5d82a4476c1b0ce9ff8', 'a9b80ebe37b9bbc8', 1700086394.565542, 1);
INSERT INTO public.leases VALUES ('read 7b1a94a7a33e4a6c49e786b51f3f59ad', 'a9b80ebe37b9bbc8', 1700086394.565542, 1);
INSERT INTO public.leases VALUES ('read 40ce703bd9013e5d82698ce7bda1d5cb', 'a9b80ebe37b9bbc8', 1700086394.565542, 1);
INSERT INTO public.leases VALUES ('read 9abff151a351b8ab83be81ad05415dda', 'a9b80ebe37b9bbc8', 1700086394.565542, 1);
INSERT INTO public.leases VALUES ('read aa563e8ab5e7f806f38110949d0ebafd', 'a9b80ebe37b9bbc8', 1700086394.565542, 1);
INSERT INTO public.leases VALUES ('read 96802553e5a4f3a4c3562f6d43403416', 'a9b80ebe37b9bbc8', 1700086394.565542, 1);
INSERT INTO public.leases VALUES ('read e0859adfb494fc3853c8c06cda7492af', 'a9b80ebe37b9bbc8', 1700086394.565542, 1);
INSERT INTO public.leases VALUES ('read d5f89bdf757e734690558a8bc201e945', 'a9b80ebe37b9bbc8', 1700086394.565542, 1);
INSERT INTO public.leases VALUES ('read 9bb67d82f749909e015a7c35c73082ee', 'a9b80ebe37b9bbc8', 1700086394.565542, 1);
INSERT INTO public.leases VALUES ('read 6d336f0d7c686d4648cfbf4202124d7f', 'a9b80ebe37b9bbc8', 1700086394.565542, 1);
INSERT INTO public.leases VALUES ('read 630348c518b45de33d4b2f98398a7492', 'a9b80ebe37b9bbc8', 1700086394.565542, 1);
INSERT INTO public.leases VALUES ('read c63b21ff5232479133c4aefcae40c0ef', 'a9b80ebe37b9bbc8', 1700086394.565542, 1);
INSERT INTO public.leases VALUES ('read 2b8aeab3d8f382caa8871bb1e5bd2c5e', 'a9b80ebe37b9bbc8', 1700086394.565542, 1);
INSERT INTO public.leases VALUES ('link 44e3b2cdfbed7277484f12b87029637a2cb9a07d8cfdf936b80fed6467a59a56', 'a9b80ebe37b9bbc8', 1700086394.700854, 1);
INSERT INTO public.leases VALUES ('link 2c7c282cce8ad9eee465437bb1d4d6e641bac1e2c8c8c162c9b518383ac36211', 'a9b80ebe37b9bbc8', 1700086394.700854, 1);
INSERT INTO public.leases VALUES ('link 4992b8d0db6f6d4062e0013d5ac9080e50faa2dc951bfb58092e8a86218e4c4e', 'a9b80ebe37b9bbc8', 1700086394.785187, 1);
INSERT INTO public.leases VALUES ('link a5513deb7cb5d441668a3f10a390697ee60bb6e66fff53d510dc41fae6818d5f', 'a9b80ebe37b9bbc8', 1700086394.785187, 1);
INSERT INTO public.leases VALUES ('link d5d5e7c45286332a0dbd03fb0d8f37e9a80dd414b2251061a184888e7c08adbc', 'a9b80ebe37b9bbc8', 1700086394.788301, 1);
INSERT INTO public.needs VALUES ('dwo:dc464d6ba84e62df', 2);
INSERT INTO public.needs VALUES ('95671fa2b623780888609c6c305d730bb8699ff3', 4);
INSERT INTO public.offered_sources VALUES (1700086394, 0, '_1.0', '/usr/src/shop-1.0/shop.cc', 'c09b8a9dd0402263f7426002b39ba8a3fb56099cbf9e50b465d37b2ef56b6097', 152, @stored:c09b8a9dd0402263f7426002b39ba8a3fb56099cbf9e50b465d37b2ef56b6097@, 3, '@tree@/pool/shop-source_1.0-1_amd64.deb', '/usr/src/shop-1.0/shop.cc', 1700000000, 'scan', '/usr/src/shop-1.0/shop.cc', '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}');
INSERT INTO public.offered_sources VALUES (1700086394, 0, '_1.0', '/usr/src/shop-1.0/shop.h', 'de2a62986816398474d0cc49145598341fe69547d9101c34dda911ae51e04891', 53, @stored:de2a62986816398474d0cc49145598341fe69547d9101c34dda911ae51e04891@, 3, '@tree@/pool/shop-source_1.0-1_amd64.deb', '/usr/src/shop-1.0/shop.h', 1700000000, 'scan', '/usr/src/shop-1.0/shop.h', '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}');
INSERT INTO public.offered_sources VALUES (1700086394, 0, '_1.0', '/usr/src/shop-1.1/shop.cc', 'fdea2b09462c52bdbe024bcb87c536ae5988fa6a1ecb746c5f6c4c138c70ed28', 153, @stored:fdea2b09462c52bdbe024bcb87c536ae5988fa6a1ecb746c5f6c4c138c70ed28@, 3, '@tree@/pool/shop-source_1.1-1_amd64.deb', '/usr/src/shop-1.1/shop.cc', 1700000000, 'scan', '/usr/src/shop-1.1/shop.cc', '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}');
INSERT INTO public.offered_sources VALUES (1700086394, 0, '_1.0', '/usr/src/shop-1.1/shop.h', 'fffe1831b17dacf0a4c3b48b03100b67ba35d9dd90b016889d47d20e90ae268c', 53, @stored:fffe1831b17dacf0a4c3b48b03100b67ba35d9dd90b016889d47d20e90ae268c@, 3, '@tree@/pool/shop-source_1.1-1_amd64.deb', '/usr/src/shop-1.1/shop.h', 1700000000, 'scan', '/usr/src/shop-1.1/shop.h', '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}');
INSERT INTO public.origins VALUES (1, 1, '@tree@/bin/shop.debug', '', 1700000000, NULL, 'shop.debug', NULL, 'scan', '', NULL, NULL);
INSERT INTO public.origins VALUES (2, 2, '@tree@/split/basket.debug', '', 1700000000, NULL, 'basket.debug', NULL, 'scan', '', NULL, NULL);
INSERT INTO public.origins VALUES (3, 3, '@tree@/bin/till', '', 1700000000, NULL, 'till', NULL, 'scan', '', NULL, NULL);
INSERT INTO public.origins VALUES (4, 4, '@tree@/pool/shop-dbgsym_1.0-1_amd64.deb', '/usr/lib/debug/.build-id/1d/068522735ee11ed65eb018e02a78377c9fe516.debug', 1700000000, '_1.0', '068522735ee11ed65eb018e02a78377c9fe516.debug', 'shop-dbgsym_1.0-1_amd64.deb', 'scan', '/usr/lib/debug/.build-id/1d/068522735ee11ed65eb018e02a78377c9fe516.debug', '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}', 'sample');
INSERT INTO public.origins VALUES (5, 5, '@tree@/pool/shop-dbgsym_1.0-1_amd64.deb', '/usr/lib/debug/.dwz/x86_64-linux-gnu/shop.debug', 1700000000, '_1.0', 'shop.debug', 'shop-dbgsym_1.0-1_amd64.deb', 'scan', '/usr/lib/debug/.dwz/x86_64-linux-gnu/shop.debug', '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}', 'sample');
INSERT INTO public.origins VALUES (6, 6, '@tree@/pool/shop-dbgsym_1.1-1_amd64.deb', '/usr/lib/debug/.build-id/06/de78fc9c3a039b2841f6c6d2acbc788a4ca085.debug', 1700000000, '_1.0', 'de78fc9c3a039b2841f6c6d2acbc788a4ca085.debug', 'shop-dbgsym_1.1-1_amd64.deb', 'scan', '/usr/lib/debug/.build-id/06/de78fc9c3a039b2841f6c6d2acbc788a4ca085.debug', '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}', 'sample');
INSERT INTO public.origins VALUES (7, 7, '@tree@/pool/shop_1.1-1_amd64.deb', '/usr/bin/shop', 1700000000, '_1.0', 'shop', 'shop_1.1-1_amd64.deb', 'scan', '/usr/bin/shop', '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}', 'sample');
INSERT INTO public.origins VALUES (8, 8, '@tree@/pool/shop_1.0-1_amd64.deb', '/usr/bin/shop', 1700000000, '_1.0', 'shop', 'shop_1.0-1_amd64.deb', 'scan', '/usr/bin/shop', '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}', 'sample');
INSERT INTO public.origins VALUES (9, 9, '@tree@/bin/shop', '', 1700000000, NULL, 'shop', NULL, 'scan', '', NULL, NULL);
INSERT INTO public.origins VALUES (10, 10, '@tree@/split/basket', '', 1700000000, NULL, 'basket', NULL, 'scan', '', NULL, NULL);
INSERT INTO public.origins VALUES (11, 11, '@tree@/split/shop.dwo', '', 1700000000, NULL, 'shop.dwo', NULL, 'scan', '', NULL, NULL);
INSERT INTO public.origins VALUES (12, 12, 'upload:checkout.debug', '', 1700086399, NULL, 'checkout.debug', NULL, 'upload', '', NULL, NULL);
INSERT INTO public.origins VALUES (13, 13, 'upload:c65a0fb7e74ffd2c9fc3a0f9aacb0f6a24b0a68b.kallsyms', '', 1700086399, NULL, 'c65a0fb7e74ffd2c9fc3a0f9aacb0f6a24b0a68b.kallsyms', NULL, 'upload', '', NULL, NULL);
INSERT INTO public.origins VALUES (14, 14, 'http://127.0.0.1:34897/buildid/fd54d5aa0112760b77af49308da7e6c75ab1adf2/debuginfo', '', 1700086399, NULL, 'debuginfo', NULL, 'upstream', '', NULL, NULL);
INSERT INTO public.pins VALUES ('1d068522735ee11ed65eb018e02a78377c9fe516');
INSERT INTO public.pins VALUES ('abababababababababababababababababababab');
INSERT INTO public.properties VALUES ('store_id', '87363e63ad1abf20a53b4f282d95ab16');
INSERT INTO public.properties VALUES ('last_scan', '{"finished_at":1700086394,"seconds":0.518,"failed":1}');
INSERT INTO public.properties VALUES ('facts_refreshed:3', '{"last_id":11,"retry_at":null}');
INSERT INTO public.properties VALUES ('last_scheduled_gc', '1700086399.702662');
INSERT INTO public.sources VALUES (1, '/build/loose/shop.cc', '7baa2a06a0e9e968ef25c3936df24bdfb5a26533e6837515110503dad7f97609', 148, @stored:7baa2a06a0e9e968ef25c3936df24bdfb5a26533e6837515110503dad7f97609@, 3, '@tree@/src/loose/shop.cc', '', 1700000000, 'scan', '', NULL);
INSERT INTO public.sources VALUES (1, '/build/loose/shop.h', 'b9dbe1e9f7a9a689e11677ca7f5f85c49b6393ba019216a98afabcecbd243a00', 51, @stored:b9dbe1e9f7a9a689e11677ca7f5f85c49b6393ba019216a98afabcecbd243a00@, 3, '@tree@/src/loose/shop.h', '', 1700000000, 'scan', '', NULL);
INSERT INTO public.sources VALUES (2, '/build/split/shop.cc', '8300ec95a2d27931b11cc13800999a531d0a0655fd03a2cb2c1ad9186501030b', 149, @stored:8300ec95a2d27931b11cc13800999a531d0a0655fd03a2cb2c1ad9186501030b@, 3, '@tree@/src/split/shop.cc', '', 1700000000, 'scan', '', NULL);
INSERT INTO public.sources VALUES (2, '/build/split/shop.h', '15bb48ea71337ac05cf443a934076f321890deabe9e532c6360d05cffe529abe', 51, @stored:15bb48ea71337ac05cf443a934076f321890deabe9e532c6360d05cffe529abe@, 3, '@tree@/src/split/shop.h', '', 1700000000, 'scan', '', NULL);
INSERT INTO public.sources VALUES (4, '/usr/src/shop-1.0/shop.cc', 'c09b8a9dd0402263f7426002b39ba8a3fb56099cbf9e50b465d37b2ef56b6097', 152, @stored:c09b8a9dd0402263f7426002b39ba8a3fb56099cbf9e50b465d37b2ef56b6097@, 3, '@tree@/pool/shop-source_1.0-1_amd64.deb', '/usr/src/shop-1.0/shop.cc', 1700000000, 'scan', '/usr/src/shop-1.0/shop.cc', '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}');
INSERT INTO public.sources VALUES (4, '/usr/src/shop-1.0/shop.h', 'de2a62986816398474d0cc49145598341fe69547d9101c34dda911ae51e04891', 53, @stored:de2a62986816398474d0cc49145598341fe69547d9101c34dda911ae51e04891@, 3, '@tree@/pool/shop-source_1.0-1_amd64.deb', '/usr/src/shop-1.0/shop.h', 1700000000, 'scan', '/usr/src/shop-1.0/shop.h', '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}');
INSERT INTO public.sources VALUES (6, '/usr/src/shop-1.1/shop.cc', 'fdea2b09462c52bdbe024bcb87c536ae5988fa6a1ecb746c5f6c4c138c70ed28', 153, @stored:fdea2b09462c52bdbe024bcb87c536ae5988fa6a1ecb746c5f6c4c138c70ed28@, 3, '@tree@/pool/shop-source_1.1-1_amd64.deb', '/usr/src/shop-1.1/shop.cc', 1700000000, 'scan', '/usr/src/shop-1.1/shop.cc', '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}');
INSERT INTO public.sources VALUES (6, '/usr/src/shop-1.1/shop.h', 'fffe1831b17dacf0a4c3b48b03100b67ba35d9dd90b016889d47d20e90ae268c', 53, @stored:fffe1831b17dacf0a4c3b48b03100b67ba35d9dd90b016889d47d20e90ae268c@, 3, '@tree@/pool/shop-source_1.1-1_amd64.deb', '/usr/src/shop-1.1/shop.h', 1700000000, 'scan', '/usr/src/shop-1.1/shop.h', '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}');
INSERT INTO public.symserver_state VALUES (6, 'NaN', 0);
INSERT INTO public.tokens VALUES ('ci', '280fcd967cdfcc18a8de10c31893c33eff3136073b20681eb77c9c51d7776a92', 'upload', 1700086395);
INSERT INTO public.tokens VALUES ('reader', 'c92e07b7ea77b04101e52cf43a7cc1c1568c792eb8c359f8db4033a028403732', 'read', 1700086397);
INSERT INTO public.uses VALUES ('67805069b9d0f7161a6d0b0cda48eba8af532e0b', 1700086399);
INSERT INTO public.uses VALUES ('fd54d5aa0112760b77af49308da7e6c75ab1adf2', 1700086399);
INSERT INTO public.visits VALUES ('@tree@/bin', 'shop.debug', '@fingerprint:bin/shop.debug@', NULL, 0, 2);
INSERT INTO public.visits VALUES ('@tree@/split', 'basket.debug', '@fingerprint:split/basket.debug@', NULL, 0, 2);
INSERT INTO public.visits VALUES ('@tree@/bin', 'till', '@fingerprint:bin/till@', NULL, 0, 2);
INSERT INTO public.visits VALUES ('@tree@/pool', 'shop-dbgsym_1.0-1_amd64.deb', '@fingerprint:pool/shop-dbgsym_1.0-1_amd64.deb@', NULL, 0, 2);
INSERT INTO public.visits VALUES ('@tree@/pool', 'shop-dbgsym_1.1-1_amd64.deb', '@fingerprint:pool/shop-dbgsym_1.1-1_amd64.deb@', NULL, 0, 2);
INSERT INTO public.visits VALUES ('@tree@/pool', 'shop_1.1-1_amd64.deb', '@fingerprint:pool/shop_1.1-1_amd64.deb@', NULL, 0, 2);
INSERT INTO public.visits VALUES ('@tree@/pool', 'shop_1.0-1_amd64.deb', '@fingerprint:pool/shop_1.0-1_amd64.deb@', NULL, 0, 2);
INSERT INTO public.visits VALUES ('@tree@/pool', 'shop-source_1.0-1_amd64.deb', '@fingerprint:pool/shop-source_1.0-1_amd64.deb@', NULL, 0, 2);
INSERT INTO public.visits VALUES ('@tree@/pool', 'shop-source_1.1-1_amd64.deb', '@fingerprint:pool/shop-source_1.1-1_amd64.deb@', NULL, 0, 2);
INSERT INTO public.visits VALUES ('@tree@/bin', 'shop', '@fingerprint:bin/shop@', NULL, 0, 2);
INSERT INTO public.visits VALUES ('@tree@/split', 'basket', '@fingerprint:split/basket@', NULL, 0, 2);
INSERT INTO public.visits VALUES ('@tree@/split', 'shop.dwo', '@fingerprint:split/shop.dwo@', NULL, 0, 2);
INSERT INTO public.visits VALUES ('@tree@/bin', 'broken', '@fingerprint:bin/broken@', 'the ELF file is cut short: it has 200 bytes, and its section table should end at 728', 0, 2);
INSERT INTO public.visits VALUES ('@tree@/src/split', 'shop.cc', '@fingerprint:src/split/shop.cc@', NULL, 0, 2);
INSERT INTO public.visits VALUES ('@tree@/src/loose', 'shop.cc', '@fingerprint:src/loose/shop.cc@', NULL, 0, 2);
INSERT INTO public.visits VALUES ('@tree@/src/loose', 'shop.h', '@fingerprint:src/loose/shop.h@', NULL, 0, 2);
INSERT INTO public.visits VALUES ('@tree@/src/split', 'shop.h', '@fingerprint:src/split/shop.h@', NULL, 0, 2);
SELECT pg_catalog.setval('public.changes_id_seq', 43, true);
SELECT pg_catalog.setval('public.files_id_seq', 14, true);
SELECT pg_catalog.setval('public.origins_id_seq', 14, true);
ALTER TABLE ONLY public.aliases
    ADD CONSTRAINT aliases_pkey PRIMARY KEY (alias, file);
ALTER TABLE ONLY public.changes
    ADD CONSTRAINT changes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.files
    ADD CONSTRAINT files_digest_key UNIQUE (digest);
ALTER TABLE ONLY public.files
    ADD CONSTRAINT files_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.needs
    ADD CONSTRAINT needs_pkey PRIMARY KEY (companion, file);
ALTER TABLE ONLY public.offered_sources
    ADD CONSTRAINT offered_sources_pkey PRIMARY KEY (name, path, digest);
ALTER TABLE ONLY public.origins
    ADD CONSTRAINT origins_file_path_member_key UNIQUE (file, path, member);
ALTER TABLE ONLY public.origins
    ADD CONSTRAINT origins_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.pins
    ADD CONSTRAINT pins_pkey PRIMARY KEY (build_id);
ALTER TABLE ONLY public.properties
    ADD CONSTRAINT properties_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.removals
    ADD CONSTRAINT removals_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY public.repositories
    ADD CONSTRAINT repositories_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.repository_indexes
    ADD CONSTRAINT repository_indexes_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.sources
    ADD CONSTRAINT sources_pkey PRIMARY KEY (file, name);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_hash_key UNIQUE (hash);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.uses
    ADD CONSTRAINT uses_pkey PRIMARY KEY (build_id);
ALTER TABLE ONLY public.visits
    ADD CONSTRAINT visits_pkey PRIMARY KEY (directory, name);
ALTER TABLE ONLY public.worker_deaths
    ADD CONSTRAINT worker_deaths_pkey PRIMARY KEY (key);
CREATE INDEX aliases_by_file ON public.aliases USING btree (file);
CREATE INDEX changes_by_txid ON public.changes USING btree (txid);
CREATE INDEX failed_visits ON public.visits USING btree (directory) WHERE (error IS NOT NULL);
CREATE INDEX files_awaiting_sources ON public.files USING btree (id) WHERE (awaits_sources = 1);
CREATE INDEX files_by_build_id ON public.files USING btree (build_id);
CREATE INDEX leases_by_end ON public.leases USING btree (ends_at);
CREATE INDEX needs_by_file ON public.needs USING btree (file);
CREATE INDEX offered_sources_by_digest ON public.offered_sources USING btree (digest);
CREATE INDEX offered_sources_by_family ON public.offered_sources USING btree (family);
CREATE INDEX offered_sources_by_package ON public.offered_sources USING btree (path);
CREATE INDEX origins_by_family ON public.origins USING btree (family) WHERE (family IS NOT NULL);
CREATE INDEX origins_by_member ON public.origins USING btree (member);
CREATE INDEX origins_by_name ON public.origins USING btree (name, id DESC);
CREATE INDEX origins_by_package ON public.origins USING btree (package, id DESC) WHERE (package IS NOT NULL);
CREATE INDEX origins_by_path ON public.origins USING btree (path);
CREATE INDEX origins_by_stated_package ON public.origins USING btree (stated_package, id DESC) WHERE (stated_package IS NOT NULL);
CREATE INDEX removals_by_end ON public.removals USING btree (ends_at);
CREATE INDEX sources_by_digest ON public.sources USING btree (digest);
CREATE INDEX sources_by_package ON public.sources USING btree (path);
CREATE INDEX unfinished_leases ON public.leases USING btree (holder) WHERE (is_finished = 0);
CREATE TRIGGER log_delete_aliases AFTER DELETE ON public.aliases FOR EACH ROW EXECUTE FUNCTION public.log_delete_aliases();
CREATE TRIGGER log_delete_files AFTER DELETE ON public.files FOR EACH ROW EXECUTE FUNCTION public.log_delete_files();
CREATE TRIGGER log_delete_origins AFTER DELETE ON public.origins FOR EACH ROW EXECUTE FUNCTION public.log_delete_origins();
CREATE TRIGGER log_delete_pins AFTER DELETE ON public.pins FOR EACH ROW EXECUTE FUNCTION public.log_delete_pins();
CREATE TRIGGER log_delete_repositories AFTER DELETE ON public.repositories FOR EACH ROW EXECUTE FUNCTION public.log_delete_repositories();
CREATE TRIGGER log_delete_repository_indexes AFTER DELETE ON public.repository_indexes FOR EACH ROW EXECUTE FUNCTION public.log_delete_repository_indexes();
CREATE TRIGGER log_delete_tokens AFTER DELETE ON public.tokens FOR EACH ROW EXECUTE FUNCTION public.log_delete_tokens();
CREATE TRIGGER log_insert_aliases AFTER INSERT ON public.aliases FOR EACH ROW EXECUTE FUNCTION public.log_insert_aliases();
CREATE TRIGGER log_insert_files AFTER INSERT ON public.files FOR EACH ROW EXECUTE FUNCTION public.log_insert_files();
CREATE TRIGGER log_insert_origins AFTER INSERT ON public.origins FOR EACH ROW EXECUTE FUNCTION public.log_insert_origins();
CREATE TRIGGER log_insert_pins AFTER INSERT ON public.pins FOR EACH ROW EXECUTE FUNCTION public.log_insert_pins();
CREATE TRIGGER log_insert_repositories AFTER INSERT ON public.repositories FOR EACH ROW EXECUTE FUNCTION public.log_insert_repositories();
CREATE TRIGGER log_insert_repository_indexes AFTER INSERT ON public.repository_indexes FOR EACH ROW EXECUTE FUNCTION public.log_insert_repository_indexes();
CREATE TRIGGER log_insert_tokens AFTER INSERT ON public.tokens FOR EACH ROW EXECUTE FUNCTION public.log_insert_tokens();
CREATE TRIGGER log_update_aliases AFTER UPDATE ON public.aliases FOR EACH ROW EXECUTE FUNCTION public.log_update_aliases();
CREATE TRIGGER log_update_files AFTER UPDATE OF build_id, size, stored_size, trust, facts, has_dwarf ON public.files FOR EACH ROW EXECUTE FUNCTION public.log_update_files();
CREATE TRIGGER log_update_origins AFTER UPDATE ON public.origins FOR EACH ROW EXECUTE FUNCTION public.log_update_origins();
CREATE TRIGGER log_update_pins AFTER UPDATE ON public.pins FOR EACH ROW EXECUTE FUNCTION public.log_update_pins();
CREATE TRIGGER log_update_repositories AFTER UPDATE ON public.repositories FOR EACH ROW EXECUTE FUNCTION public.log_update_repositories();
CREATE TRIGGER log_update_repository_indexes AFTER UPDATE ON public.repository_indexes FOR EACH ROW EXECUTE FUNCTION public.log_update_repository_indexes();
CREATE TRIGGER log_update_tokens AFTER UPDATE ON public.tokens FOR EACH ROW EXECUTE FUNCTION public.log_update_tokens();
ALTER TABLE ONLY public.aliases
    ADD CONSTRAINT aliases_file_fkey FOREIGN KEY (file) REFERENCES public.files(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.needs
    ADD CONSTRAINT needs_file_fkey FOREIGN KEY (file) REFERENCES public.files(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.origins
    ADD CONSTRAINT origins_file_fkey FOREIGN KEY (file) REFERENCES public.files(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.sources
    ADD CONSTRAINT sources_file_fkey FOREIGN KEY (file) REFERENCES public.files(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.worker_deaths
    ADD CONSTRAINT worker_deaths_file_fkey FOREIGN KEY (file) REFERENCES public.files(id) ON DELETE CASCADE;
