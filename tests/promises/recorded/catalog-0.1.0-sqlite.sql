-- The secret of the token ci is sym_751d1aac1eda4fdf9966de6d8dff3150d95f16e227e3de74654c29e8f991c9ef.
-- The secret of the token reader is sym_1019c7e16173f238d9ace64b65fe63b26b6672427190da4e1eeed4f0ab5e5a2c.
PRAGMA journal_mode = wal;
PRAGMA application_id = 1398361427;
PRAGMA user_version = 1;
BEGIN;
CREATE TABLE files (
            id INTEGER PRIMARY KEY,  -- rises in the order in which files were first seen
            digest TEXT NOT NULL UNIQUE,
            build_id TEXT,
            size BIGINT NOT NULL,
            stored_size BIGINT NOT NULL,
            trust SMALLINT NOT NULL,
            added_at BIGINT NOT NULL,
            facts TEXT NOT NULL,  -- FileFacts as JSON; the next three repeat what queries need
            has_dwarf SMALLINT NOT NULL,
            layout_hash TEXT,
            code_hash TEXT,
            awaits_sources SMALLINT NOT NULL  -- no scan has looked for them yet
        );
INSERT INTO files VALUES (1, '44e3b2cdfbed7277484f12b87029637a2cb9a07d8cfdf936b80fed6467a59a56', '67805069b9d0f7161a6d0b0cda48eba8af532e0b', 1050368, @stored:44e3b2cdfbed7277484f12b87029637a2cb9a07d8cfdf936b80fed6467a59a56@, 3, 1700086396, '{"build_id":"67805069b9d0f7161a6d0b0cda48eba8af532e0b","machine":62,"is_executable":false,"is_debuginfo":true,"has_dwarf":true,"symbol_level":3,"symbol_count":4,"layout_hash":"5318ece00d7a0815","code_hash":"","aliases":[],"needs":[],"has_go_code":false,"is_kallsyms":false}', 1, '5318ece00d7a0815', NULL, 0);
INSERT INTO files VALUES (2, '2c7c282cce8ad9eee465437bb1d4d6e641bac1e2c8c8c162c9b518383ac36211', '94d5cab6f5fe3422a447ab15436e7a672bc0c09a', 1632, @stored:2c7c282cce8ad9eee465437bb1d4d6e641bac1e2c8c8c162c9b518383ac36211@, 3, 1700086396, '{"build_id":"94d5cab6f5fe3422a447ab15436e7a672bc0c09a","machine":62,"is_executable":false,"is_debuginfo":true,"has_dwarf":true,"symbol_level":3,"symbol_count":4,"layout_hash":"5318ece00d7a0815","code_hash":"","aliases":[],"needs":["dwo:dc464d6ba84e62df"],"has_go_code":false,"is_kallsyms":false}', 1, '5318ece00d7a0815', NULL, 0);
INSERT INTO files VALUES (3, 'b48add9ba167702690c74a39c1b7951facf5bb75ad178cc5b680b28518cddb18', 'aaaaaaaaaaaaaaaaaaaa/bbbbbbbbbbbbbbbbbbbb/cccccccccccccccccccc/dddddddddddddddddddd', 1576, @stored:b48add9ba167702690c74a39c1b7951facf5bb75ad178cc5b680b28518cddb18@, 3, 1700086396, '{"build_id":"aaaaaaaaaaaaaaaaaaaa/bbbbbbbbbbbbbbbbbbbb/cccccccccccccccccccc/dddddddddddddddddddd","machine":62,"is_executable":true,"is_debuginfo":false,"has_dwarf":false,"symbol_level":0,"symbol_count":0,"layout_hash":"0a72fdf8f4b695af","code_hash":"82020d5c","aliases":[],"needs":[],"has_go_code":true,"is_kallsyms":false}', 0, '0a72fdf8f4b695af', '82020d5c', 0);
INSERT INTO files VALUES (4, '4992b8d0db6f6d4062e0013d5ac9080e50faa2dc951bfb58092e8a86218e4c4e', '1d068522735ee11ed65eb018e02a78377c9fe516', 1600, @stored:4992b8d0db6f6d4062e0013d5ac9080e50faa2dc951bfb58092e8a86218e4c4e@, 3, 1700086396, '{"build_id":"1d068522735ee11ed65eb018e02a78377c9fe516","machine":62,"is_executable":false,"is_debuginfo":true,"has_dwarf":true,"symbol_level":3,"symbol_count":4,"layout_hash":"5318ece00d7a0815","code_hash":"","aliases":[],"needs":["95671fa2b623780888609c6c305d730bb8699ff3"],"has_go_code":false,"is_kallsyms":false}', 1, '5318ece00d7a0815', NULL, 0);
INSERT INTO files VALUES (5, 'a5513deb7cb5d441668a3f10a390697ee60bb6e66fff53d510dc41fae6818d5f', '95671fa2b623780888609c6c305d730bb8699ff3', 640, @stored:a5513deb7cb5d441668a3f10a390697ee60bb6e66fff53d510dc41fae6818d5f@, 3, 1700086396, '{"build_id":"95671fa2b623780888609c6c305d730bb8699ff3","machine":62,"is_executable":false,"is_debuginfo":true,"has_dwarf":true,"symbol_level":0,"symbol_count":0,"layout_hash":"fd73a361fc47b7e8","code_hash":"","aliases":[],"needs":[],"has_go_code":false,"is_kallsyms":false}', 1, 'fd73a361fc47b7e8', NULL, 0);
INSERT INTO files VALUES (6, 'd5d5e7c45286332a0dbd03fb0d8f37e9a80dd414b2251061a184888e7c08adbc', '06de78fc9c3a039b2841f6c6d2acbc788a4ca085', 1520, @stored:d5d5e7c45286332a0dbd03fb0d8f37e9a80dd414b2251061a184888e7c08adbc@, 3, 1700086396, '{"build_id":"06de78fc9c3a039b2841f6c6d2acbc788a4ca085","machine":62,"is_executable":false,"is_debuginfo":true,"has_dwarf":true,"symbol_level":3,"symbol_count":4,"layout_hash":"5318ece00d7a0815","code_hash":"","aliases":[],"needs":[],"has_go_code":false,"is_kallsyms":false}', 1, '5318ece00d7a0815', NULL, 0);
INSERT INTO files VALUES (7, 'f78a708da04434405dae950d91916bb696a1e7aef75068eb0d48d679742c5185', '06de78fc9c3a039b2841f6c6d2acbc788a4ca085', 728, @stored:f78a708da04434405dae950d91916bb696a1e7aef75068eb0d48d679742c5185@, 3, 1700086396, '{"build_id":"06de78fc9c3a039b2841f6c6d2acbc788a4ca085","machine":62,"is_executable":true,"is_debuginfo":false,"has_dwarf":false,"symbol_level":0,"symbol_count":0,"layout_hash":"5318ece00d7a0815","code_hash":"64d81960","aliases":[],"needs":[],"has_go_code":false,"is_kallsyms":false}', 0, '5318ece00d7a0815', '64d81960', 0);
INSERT INTO files VALUES (8, 'b6e1d06e4c6eb812a3b457a6570508db95eb3230d9282ff27245eed4659fd25b', '1d068522735ee11ed65eb018e02a78377c9fe516', 728, @stored:b6e1d06e4c6eb812a3b457a6570508db95eb3230d9282ff27245eed4659fd25b@, 3, 1700086396, '{"build_id":"1d068522735ee11ed65eb018e02a78377c9fe516","machine":62,"is_executable":true,"is_debuginfo":false,"has_dwarf":false,"symbol_level":0,"symbol_count":0,"layout_hash":"5318ece00d7a0815","code_hash":"70adf9d2","aliases":[],"needs":[],"has_go_code":false,"is_kallsyms":false}', 0, '5318ece00d7a0815', '70adf9d2', 0);
INSERT INTO files VALUES (9, '01d60e66877fc90ab88b89a5d59f0ffd7bca559c591c281afa250b4d9cce0ec4', '67805069b9d0f7161a6d0b0cda48eba8af532e0b', 728, @stored:01d60e66877fc90ab88b89a5d59f0ffd7bca559c591c281afa250b4d9cce0ec4@, 3, 1700086396, '{"build_id":"67805069b9d0f7161a6d0b0cda48eba8af532e0b","machine":62,"is_executable":true,"is_debuginfo":false,"has_dwarf":false,"symbol_level":0,"symbol_count":0,"layout_hash":"5318ece00d7a0815","code_hash":"a3cca49b","aliases":[],"needs":[],"has_go_code":false,"is_kallsyms":false}', 0, '5318ece00d7a0815', 'a3cca49b', 0);
INSERT INTO files VALUES (10, '1a31c932c3dc3ec97836d3d461301ecf81a539e8def480ca73a3957c3d4b8379', '94d5cab6f5fe3422a447ab15436e7a672bc0c09a', 728, @stored:1a31c932c3dc3ec97836d3d461301ecf81a539e8def480ca73a3957c3d4b8379@, 3, 1700086396, '{"build_id":"94d5cab6f5fe3422a447ab15436e7a672bc0c09a","machine":62,"is_executable":true,"is_debuginfo":false,"has_dwarf":false,"symbol_level":0,"symbol_count":0,"layout_hash":"5318ece00d7a0815","code_hash":"6d723da2","aliases":[],"needs":[],"has_go_code":false,"is_kallsyms":false}', 0, '5318ece00d7a0815', '6d723da2', 0);
INSERT INTO files VALUES (11, 'aa35c29a1b833eb62b0f1981ec4503dde3f061ede7bace99415c9c37fa6f2d99', NULL, 536, @stored:aa35c29a1b833eb62b0f1981ec4503dde3f061ede7bace99415c9c37fa6f2d99@, 3, 1700086396, '{"build_id":null,"machine":62,"is_executable":false,"is_debuginfo":true,"has_dwarf":false,"symbol_level":0,"symbol_count":0,"layout_hash":"fd73a361fc47b7e8","code_hash":"","aliases":["dwo:dc464d6ba84e62df"],"needs":[],"has_go_code":false,"is_kallsyms":false}', 0, 'fd73a361fc47b7e8', NULL, 0);
INSERT INTO files VALUES (12, '7f1b9308f74dfa0cb935eb455c8d6cf26caa8bddffc9ee146adf35b830204cdf', 'f40369e790b9db98911019eb04c98aa928f3a4e4', 1512, @stored:7f1b9308f74dfa0cb935eb455c8d6cf26caa8bddffc9ee146adf35b830204cdf@, 2, 1700086400, '{"build_id":"f40369e790b9db98911019eb04c98aa928f3a4e4","machine":62,"is_executable":false,"is_debuginfo":true,"has_dwarf":true,"symbol_level":3,"symbol_count":4,"layout_hash":"5318ece00d7a0815","code_hash":"","aliases":[],"needs":[],"has_go_code":false,"is_kallsyms":false}', 1, '5318ece00d7a0815', NULL, 0);
INSERT INTO files VALUES (13, '454032adc2558e3fafb3c49336547075adaee104b422e3650ebdb79d9a8d7c8f', 'c65a0fb7e74ffd2c9fc3a0f9aacb0f6a24b0a68b', 149, @stored:454032adc2558e3fafb3c49336547075adaee104b422e3650ebdb79d9a8d7c8f@, 2, 1700086400, '{"build_id":"c65a0fb7e74ffd2c9fc3a0f9aacb0f6a24b0a68b","machine":0,"is_executable":false,"is_debuginfo":false,"has_dwarf":false,"symbol_level":0,"symbol_count":5,"layout_hash":"","code_hash":"","aliases":[],"needs":[],"has_go_code":false,"is_kallsyms":true}', 0, NULL, NULL, 0);
INSERT INTO files VALUES (14, '5845847555a0ac02e23929a939eff3c7a90b4264de102b223d0125b63ba92980', 'fd54d5aa0112760b77af49308da7e6c75ab1adf2', 1512, @stored:5845847555a0ac02e23929a939eff3c7a90b4264de102b223d0125b63ba92980@, 1, 1700086400, '{"build_id":"fd54d5aa0112760b77af49308da7e6c75ab1adf2","machine":62,"is_executable":false,"is_debuginfo":true,"has_dwarf":true,"symbol_level":3,"symbol_count":4,"layout_hash":"5318ece00d7a0815","code_hash":"","aliases":[],"needs":[],"has_go_code":false,"is_kallsyms":false}', 1, '5318ece00d7a0815', NULL, 0);
CREATE INDEX files_awaiting_sources ON files (id) WHERE awaits_sources = 1;
CREATE INDEX files_by_build_id ON files (build_id);
CREATE TABLE aliases (
            alias TEXT NOT NULL,
            file BIGINT NOT NULL REFERENCES files ON DELETE CASCADE,
            PRIMARY KEY (alias, file)
        );
INSERT INTO aliases VALUES ('dwo:dc464d6ba84e62df', 11);
CREATE INDEX aliases_by_file ON aliases (file);
CREATE TABLE needs (
            companion TEXT NOT NULL,  -- a build-id or an alias
            file BIGINT NOT NULL REFERENCES files ON DELETE CASCADE,
            PRIMARY KEY (companion, file)
        );
INSERT INTO needs VALUES ('dwo:dc464d6ba84e62df', 2);
INSERT INTO needs VALUES ('95671fa2b623780888609c6c305d730bb8699ff3', 4);
CREATE INDEX needs_by_file ON needs (file);
CREATE TABLE origins (
            id INTEGER PRIMARY KEY,
            file BIGINT NOT NULL REFERENCES files ON DELETE CASCADE,
            path BLOB NOT NULL,
            member BLOB NOT NULL,
            mtime BIGINT NOT NULL,
            family BLOB,  -- NULL for a loose file
            name BLOB,  -- the last part of the member, or else of the path
            package BLOB,  -- the last part of the path; NULL for a loose file
            UNIQUE (file, path, member)
        );
INSERT INTO origins VALUES (1, 1, CAST('@tree@/bin/shop.debug' AS BLOB), CAST('' AS BLOB), 1700000000, NULL, CAST('shop.debug' AS BLOB), NULL);
INSERT INTO origins VALUES (2, 2, CAST('@tree@/split/basket.debug' AS BLOB), CAST('' AS BLOB), 1700000000, NULL, CAST('basket.debug' AS BLOB), NULL);
INSERT INTO origins VALUES (3, 3, CAST('@tree@/bin/till' AS BLOB), CAST('' AS BLOB), 1700000000, NULL, CAST('till' AS BLOB), NULL);
INSERT INTO origins VALUES (4, 4, CAST('@tree@/pool/shop-dbgsym_1.0-1_amd64.deb' AS BLOB), CAST('/usr/lib/debug/.build-id/1d/068522735ee11ed65eb018e02a78377c9fe516.debug' AS BLOB), 1700000000, CAST('_1.0-1' AS BLOB), CAST('068522735ee11ed65eb018e02a78377c9fe516.debug' AS BLOB), CAST('shop-dbgsym_1.0-1_amd64.deb' AS BLOB));
INSERT INTO origins VALUES (5, 5, CAST('@tree@/pool/shop-dbgsym_1.0-1_amd64.deb' AS BLOB), CAST('/usr/lib/debug/.dwz/x86_64-linux-gnu/shop.debug' AS BLOB), 1700000000, CAST('_1.0-1' AS BLOB), CAST('shop.debug' AS BLOB), CAST('shop-dbgsym_1.0-1_amd64.deb' AS BLOB));
INSERT INTO origins VALUES (6, 6, CAST('@tree@/pool/shop-dbgsym_1.1-1_amd64.deb' AS BLOB), CAST('/usr/lib/debug/.build-id/06/de78fc9c3a039b2841f6c6d2acbc788a4ca085.debug' AS BLOB), 1700000000, CAST('_1.1-1' AS BLOB), CAST('de78fc9c3a039b2841f6c6d2acbc788a4ca085.debug' AS BLOB), CAST('shop-dbgsym_1.1-1_amd64.deb' AS BLOB));
INSERT INTO origins VALUES (7, 7, CAST('@tree@/pool/shop_1.1-1_amd64.deb' AS BLOB), CAST('/usr/bin/shop' AS BLOB), 1700000000, CAST('_1.1-1' AS BLOB), CAST('shop' AS BLOB), CAST('shop_1.1-1_amd64.deb' AS BLOB));
INSERT INTO origins VALUES (8, 8, CAST('@tree@/pool/shop_1.0-1_amd64.deb' AS BLOB), CAST('/usr/bin/shop' AS BLOB), 1700000000, CAST('_1.0-1' AS BLOB), CAST('shop' AS BLOB), CAST('shop_1.0-1_amd64.deb' AS BLOB));
INSERT INTO origins VALUES (9, 9, CAST('@tree@/bin/shop' AS BLOB), CAST('' AS BLOB), 1700000000, NULL, CAST('shop' AS BLOB), NULL);
INSERT INTO origins VALUES (10, 10, CAST('@tree@/split/basket' AS BLOB), CAST('' AS BLOB), 1700000000, NULL, CAST('basket' AS BLOB), NULL);
INSERT INTO origins VALUES (11, 11, CAST('@tree@/split/shop.dwo' AS BLOB), CAST('' AS BLOB), 1700000000, NULL, CAST('shop.dwo' AS BLOB), NULL);
INSERT INTO origins VALUES (12, 12, CAST('upload:checkout.debug' AS BLOB), CAST('' AS BLOB), 1700086400, NULL, CAST('checkout.debug' AS BLOB), NULL);
INSERT INTO origins VALUES (13, 13, CAST('upload:c65a0fb7e74ffd2c9fc3a0f9aacb0f6a24b0a68b.kallsyms' AS BLOB), CAST('' AS BLOB), 1700086400, NULL, CAST('c65a0fb7e74ffd2c9fc3a0f9aacb0f6a24b0a68b.kallsyms' AS BLOB), NULL);
INSERT INTO origins VALUES (14, 14, CAST('http://127.0.0.1:40863/buildid/fd54d5aa0112760b77af49308da7e6c75ab1adf2/debuginfo' AS BLOB), CAST('' AS BLOB), 1700086400, NULL, CAST('debuginfo' AS BLOB), NULL);
CREATE INDEX origins_by_path ON origins (path);
CREATE INDEX origins_by_family ON origins (family) WHERE family IS NOT NULL;
CREATE INDEX origins_by_name ON origins (name, id DESC);
CREATE INDEX origins_by_package ON origins (package, id DESC) WHERE package IS NOT NULL;
CREATE INDEX origins_by_member ON origins (member);
CREATE TABLE sources (
            file BIGINT NOT NULL REFERENCES files ON DELETE CASCADE,  -- whose DWARF names it
            name TEXT NOT NULL,
    digest TEXT NOT NULL,
    size BIGINT NOT NULL,
    stored_size BIGINT NOT NULL,
    trust SMALLINT NOT NULL,
    path BLOB NOT NULL,
    member BLOB NOT NULL,
    mtime BIGINT NOT NULL,
            PRIMARY KEY (file, name)
        );
INSERT INTO sources VALUES (1, '/build/loose/shop.cc', '7baa2a06a0e9e968ef25c3936df24bdfb5a26533e6837515110503dad7f97609', 148, @stored:7baa2a06a0e9e968ef25c3936df24bdfb5a26533e6837515110503dad7f97609@, 3, CAST('@tree@/src/loose/shop.cc' AS BLOB), CAST('' AS BLOB), 1700000000);
INSERT INTO sources VALUES (1, '/build/loose/shop.h', 'b9dbe1e9f7a9a689e11677ca7f5f85c49b6393ba019216a98afabcecbd243a00', 51, @stored:b9dbe1e9f7a9a689e11677ca7f5f85c49b6393ba019216a98afabcecbd243a00@, 3, CAST('@tree@/src/loose/shop.h' AS BLOB), CAST('' AS BLOB), 1700000000);
INSERT INTO sources VALUES (2, '/build/split/shop.cc', '8300ec95a2d27931b11cc13800999a531d0a0655fd03a2cb2c1ad9186501030b', 149, @stored:8300ec95a2d27931b11cc13800999a531d0a0655fd03a2cb2c1ad9186501030b@, 3, CAST('@tree@/src/split/shop.cc' AS BLOB), CAST('' AS BLOB), 1700000000);
INSERT INTO sources VALUES (2, '/build/split/shop.h', '15bb48ea71337ac05cf443a934076f321890deabe9e532c6360d05cffe529abe', 51, @stored:15bb48ea71337ac05cf443a934076f321890deabe9e532c6360d05cffe529abe@, 3, CAST('@tree@/src/split/shop.h' AS BLOB), CAST('' AS BLOB), 1700000000);
INSERT INTO sources VALUES (6, '/usr/src/shop-1.1/shop.cc', 'fdea2b09462c52bdbe024bcb87c536ae5988fa6a1ecb746c5f6c4c138c70ed28', 153, @stored:fdea2b09462c52bdbe024bcb87c536ae5988fa6a1ecb746c5f6c4c138c70ed28@, 3, CAST('@tree@/pool/shop-source_1.1-1_amd64.deb' AS BLOB), CAST('/usr/src/shop-1.1/shop.cc' AS BLOB), 1700000000);
INSERT INTO sources VALUES (6, '/usr/src/shop-1.1/shop.h', 'fffe1831b17dacf0a4c3b48b03100b67ba35d9dd90b016889d47d20e90ae268c', 53, @stored:fffe1831b17dacf0a4c3b48b03100b67ba35d9dd90b016889d47d20e90ae268c@, 3, CAST('@tree@/pool/shop-source_1.1-1_amd64.deb' AS BLOB), CAST('/usr/src/shop-1.1/shop.h' AS BLOB), 1700000000);
INSERT INTO sources VALUES (4, '/usr/src/shop-1.0/shop.cc', 'c09b8a9dd0402263f7426002b39ba8a3fb56099cbf9e50b465d37b2ef56b6097', 152, @stored:c09b8a9dd0402263f7426002b39ba8a3fb56099cbf9e50b465d37b2ef56b6097@, 3, CAST('@tree@/pool/shop-source_1.0-1_amd64.deb' AS BLOB), CAST('/usr/src/shop-1.0/shop.cc' AS BLOB), 1700000000);
INSERT INTO sources VALUES (4, '/usr/src/shop-1.0/shop.h', 'de2a62986816398474d0cc49145598341fe69547d9101c34dda911ae51e04891', 53, @stored:de2a62986816398474d0cc49145598341fe69547d9101c34dda911ae51e04891@, 3, CAST('@tree@/pool/shop-source_1.0-1_amd64.deb' AS BLOB), CAST('/usr/src/shop-1.0/shop.h' AS BLOB), 1700000000);
CREATE INDEX sources_by_digest ON sources (digest);
CREATE INDEX sources_by_package ON sources (path);
CREATE TABLE offered_sources (
            added_at BIGINT NOT NULL,
            is_private SMALLINT NOT NULL DEFAULT 0,
            family BLOB,  -- NULL for headers and the like, which are linked only on request
            name TEXT NOT NULL,
    digest TEXT NOT NULL,
    size BIGINT NOT NULL,
    stored_size BIGINT NOT NULL,
    trust SMALLINT NOT NULL,
    path BLOB NOT NULL,
    member BLOB NOT NULL,
    mtime BIGINT NOT NULL,
            PRIMARY KEY (name, path, digest)
        );
INSERT INTO offered_sources VALUES (1700086396, 0, CAST('_1.0-1' AS BLOB), '/usr/src/shop-1.0/shop.cc', 'c09b8a9dd0402263f7426002b39ba8a3fb56099cbf9e50b465d37b2ef56b6097', 152, @stored:c09b8a9dd0402263f7426002b39ba8a3fb56099cbf9e50b465d37b2ef56b6097@, 3, CAST('@tree@/pool/shop-source_1.0-1_amd64.deb' AS BLOB), CAST('/usr/src/shop-1.0/shop.cc' AS BLOB), 1700000000);
INSERT INTO offered_sources VALUES (1700086396, 0, CAST('_1.0-1' AS BLOB), '/usr/src/shop-1.0/shop.h', 'de2a62986816398474d0cc49145598341fe69547d9101c34dda911ae51e04891', 53, @stored:de2a62986816398474d0cc49145598341fe69547d9101c34dda911ae51e04891@, 3, CAST('@tree@/pool/shop-source_1.0-1_amd64.deb' AS BLOB), CAST('/usr/src/shop-1.0/shop.h' AS BLOB), 1700000000);
INSERT INTO offered_sources VALUES (1700086396, 0, CAST('_1.1-1' AS BLOB), '/usr/src/shop-1.1/shop.cc', 'fdea2b09462c52bdbe024bcb87c536ae5988fa6a1ecb746c5f6c4c138c70ed28', 153, @stored:fdea2b09462c52bdbe024bcb87c536ae5988fa6a1ecb746c5f6c4c138c70ed28@, 3, CAST('@tree@/pool/shop-source_1.1-1_amd64.deb' AS BLOB), CAST('/usr/src/shop-1.1/shop.cc' AS BLOB), 1700000000);
INSERT INTO offered_sources VALUES (1700086396, 0, CAST('_1.1-1' AS BLOB), '/usr/src/shop-1.1/shop.h', 'fffe1831b17dacf0a4c3b48b03100b67ba35d9dd90b016889d47d20e90ae268c', 53, @stored:fffe1831b17dacf0a4c3b48b03100b67ba35d9dd90b016889d47d20e90ae268c@, 3, CAST('@tree@/pool/shop-source_1.1-1_amd64.deb' AS BLOB), CAST('/usr/src/shop-1.1/shop.h' AS BLOB), 1700000000);
CREATE INDEX offered_sources_by_digest ON offered_sources (digest);
CREATE INDEX offered_sources_by_package ON offered_sources (path);
CREATE INDEX offered_sources_by_family ON offered_sources (family);
CREATE TABLE uses (build_id TEXT PRIMARY KEY, used_at BIGINT NOT NULL);
INSERT INTO uses VALUES ('fd54d5aa0112760b77af49308da7e6c75ab1adf2', 1700086400);
INSERT INTO uses VALUES ('67805069b9d0f7161a6d0b0cda48eba8af532e0b', 1700086400);
CREATE TABLE pins (build_id TEXT PRIMARY KEY);
INSERT INTO pins VALUES ('1d068522735ee11ed65eb018e02a78377c9fe516');
INSERT INTO pins VALUES ('abababababababababababababababababababab');
CREATE TABLE tokens (
            name TEXT PRIMARY KEY,
            hash TEXT NOT NULL UNIQUE,
            scopes TEXT NOT NULL,
            created_at BIGINT NOT NULL
        );
INSERT INTO tokens VALUES ('ci', '75713dcb0f02ecfcf4ebbf0522d430a31164f9979a1cbf7a4d2a92a1c5d3b057', 'upload', 1700086396);
INSERT INTO tokens VALUES ('reader', 'b23365a0c4f781a77b9eb00c938e96259beeaeca5d0bc95b08888a6c87154cee', 'read', 1700086396);
CREATE TABLE visits (
            directory BLOB NOT NULL,
            name BLOB NOT NULL,
            fingerprint TEXT NOT NULL,
            error TEXT,
            retry SMALLINT NOT NULL,
            PRIMARY KEY (directory, name)
        ) WITHOUT ROWID;
INSERT INTO visits VALUES (CAST('@tree@/bin' AS BLOB), CAST('broken' AS BLOB), '@fingerprint:bin/broken@', 'the ELF file is cut short: it has 200 bytes, and its section table should end at 728', 0);
INSERT INTO visits VALUES (CAST('@tree@/bin' AS BLOB), CAST('shop' AS BLOB), '@fingerprint:bin/shop@', NULL, 0);
INSERT INTO visits VALUES (CAST('@tree@/bin' AS BLOB), CAST('shop.debug' AS BLOB), '@fingerprint:bin/shop.debug@', NULL, 0);
INSERT INTO visits VALUES (CAST('@tree@/bin' AS BLOB), CAST('till' AS BLOB), '@fingerprint:bin/till@', NULL, 0);
INSERT INTO visits VALUES (CAST('@tree@/pool' AS BLOB), CAST('shop-dbgsym_1.0-1_amd64.deb' AS BLOB), '@fingerprint:pool/shop-dbgsym_1.0-1_amd64.deb@', NULL, 0);
INSERT INTO visits VALUES (CAST('@tree@/pool' AS BLOB), CAST('shop-dbgsym_1.1-1_amd64.deb' AS BLOB), '@fingerprint:pool/shop-dbgsym_1.1-1_amd64.deb@', NULL, 0);
INSERT INTO visits VALUES (CAST('@tree@/pool' AS BLOB), CAST('shop-source_1.0-1_amd64.deb' AS BLOB), '@fingerprint:pool/shop-source_1.0-1_amd64.deb@', NULL, 0);
INSERT INTO visits VALUES (CAST('@tree@/pool' AS BLOB), CAST('shop-source_1.1-1_amd64.deb' AS BLOB), '@fingerprint:pool/shop-source_1.1-1_amd64.deb@', NULL, 0);
INSERT INTO visits VALUES (CAST('@tree@/pool' AS BLOB), CAST('shop_1.0-1_amd64.deb' AS BLOB), '@fingerprint:pool/shop_1.0-1_amd64.deb@', NULL, 0);
INSERT INTO visits VALUES (CAST('@tree@/pool' AS BLOB), CAST('shop_1.1-1_amd64.deb' AS BLOB), '@fingerprint:pool/shop_1.1-1_amd64.deb@', NULL, 0);
INSERT INTO visits VALUES (CAST('@tree@/split' AS BLOB), CAST('basket' AS BLOB), '@fingerprint:split/basket@', NULL, 0);
INSERT INTO visits VALUES (CAST('@tree@/split' AS BLOB), CAST('basket.debug' AS BLOB), '@fingerprint:split/basket.debug@', NULL, 0);
INSERT INTO visits VALUES (CAST('@tree@/split' AS BLOB), CAST('shop.dwo' AS BLOB), '@fingerprint:split/shop.dwo@', NULL, 0);
INSERT INTO visits VALUES (CAST('@tree@/src/loose' AS BLOB), CAST('shop.cc' AS BLOB), '@fingerprint:src/loose/shop.cc@', NULL, 0);
INSERT INTO visits VALUES (CAST('@tree@/src/loose' AS BLOB), CAST('shop.h' AS BLOB), '@fingerprint:src/loose/shop.h@', NULL, 0);
INSERT INTO visits VALUES (CAST('@tree@/src/split' AS BLOB), CAST('shop.cc' AS BLOB), '@fingerprint:src/split/shop.cc@', NULL, 0);
INSERT INTO visits VALUES (CAST('@tree@/src/split' AS BLOB), CAST('shop.h' AS BLOB), '@fingerprint:src/split/shop.h@', NULL, 0);
CREATE INDEX failed_visits ON visits (directory) WHERE error IS NOT NULL;
CREATE TABLE worker_deaths (
            key TEXT PRIMARY KEY,  -- of the build's files and the limits that they ran under
            file BIGINT NOT NULL REFERENCES files ON DELETE CASCADE,
            deaths BIGINT NOT NULL,
            died_at DOUBLE PRECISION NOT NULL,
            aside_until BIGINT NOT NULL,
            cause TEXT NOT NULL
        );
CREATE TABLE leases (
            name TEXT PRIMARY KEY,
            holder TEXT NOT NULL,
            ends_at DOUBLE PRECISION NOT NULL,
            is_finished SMALLINT NOT NULL
        );
CREATE INDEX leases_by_end ON leases (ends_at);
CREATE INDEX unfinished_leases ON leases (holder) WHERE is_finished = 0;
CREATE TABLE removals (digest TEXT PRIMARY KEY, ends_at DOUBLE PRECISION NOT NULL);
CREATE INDEX removals_by_end ON removals (ends_at);
CREATE TABLE properties (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO properties VALUES ('last_scan', '{"finished_at":1700086396,"seconds":0.313,"failed":1}');
INSERT INTO properties VALUES ('last_scheduled_gc', '1700086399.7084658');
COMMIT;
