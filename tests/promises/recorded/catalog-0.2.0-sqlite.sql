-- The secret of the token ci is sym_d24a64773e5024ed93b58634d66ee1460719da710b250bf53e162cab23004aa6.
-- The secret of the token reader is sym_35ccc47e3f2d92659cf7b1ffb74c14c209f5bbe6d57c603f661474361a06d382.
PRAGMA journal_mode = wal;
PRAGMA application_id = 1398361427;
PRAGMA user_version = 6;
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
        , facts_version SMALLINT NOT NULL DEFAULT 1);
INSERT INTO files VALUES (1, '44e3b2cdfbed7277484f12b87029637a2cb9a07d8cfdf936b80fed6467a59a56', '67805069b9d0f7161a6d0b0cda48eba8af532e0b', 1050368, @stored:44e3b2cdfbed7277484f12b87029637a2cb9a07d8cfdf936b80fed6467a59a56@, 3, 1700086397, '{"machine":62,"symbol_level":3,"symbol_count":4,"is_executable":false,"is_debuginfo":true,"has_dwarf":true,"layout_hash":"5318ece00d7a0815","code_hash":"","build_id":"67805069b9d0f7161a6d0b0cda48eba8af532e0b","version":3}', 1, '5318ece00d7a0815', NULL, 0, 3);
INSERT INTO files VALUES (2, '2c7c282cce8ad9eee465437bb1d4d6e641bac1e2c8c8c162c9b518383ac36211', '94d5cab6f5fe3422a447ab15436e7a672bc0c09a', 1632, @stored:2c7c282cce8ad9eee465437bb1d4d6e641bac1e2c8c8c162c9b518383ac36211@, 3, 1700086397, '{"machine":62,"symbol_level":3,"symbol_count":4,"is_executable":false,"is_debuginfo":true,"has_dwarf":true,"layout_hash":"5318ece00d7a0815","code_hash":"","build_id":"94d5cab6f5fe3422a447ab15436e7a672bc0c09a","version":3,"needs":["dwo:dc464d6ba84e62df"]}', 1, '5318ece00d7a0815', NULL, 0, 3);
INSERT INTO files VALUES (3, 'b48add9ba167702690c74a39c1b7951facf5bb75ad178cc5b680b28518cddb18', 'aaaaaaaaaaaaaaaaaaaa/bbbbbbbbbbbbbbbbbbbb/cccccccccccccccccccc/dddddddddddddddddddd', 1576, @stored:b48add9ba167702690c74a39c1b7951facf5bb75ad178cc5b680b28518cddb18@, 3, 1700086397, '{"machine":62,"symbol_level":0,"symbol_count":0,"is_executable":true,"is_debuginfo":false,"has_dwarf":false,"layout_hash":"0a72fdf8f4b695af","code_hash":"82020d5c","build_id":"aaaaaaaaaaaaaaaaaaaa/bbbbbbbbbbbbbbbbbbbb/cccccccccccccccccccc/dddddddddddddddddddd","version":3,"embedded_tables":["go"],"content_id":"htlhash-97f6848eca8fce8e6b49047e44a5c8e6","has_go_code":true}', 0, '0a72fdf8f4b695af', '82020d5c', 0, 3);
INSERT INTO files VALUES (4, '4992b8d0db6f6d4062e0013d5ac9080e50faa2dc951bfb58092e8a86218e4c4e', '1d068522735ee11ed65eb018e02a78377c9fe516', 1600, @stored:4992b8d0db6f6d4062e0013d5ac9080e50faa2dc951bfb58092e8a86218e4c4e@, 3, 1700086397, '{"machine":62,"symbol_level":3,"symbol_count":4,"is_executable":false,"is_debuginfo":true,"has_dwarf":true,"layout_hash":"5318ece00d7a0815","code_hash":"","build_id":"1d068522735ee11ed65eb018e02a78377c9fe516","version":3,"needs":["95671fa2b623780888609c6c305d730bb8699ff3"]}', 1, '5318ece00d7a0815', NULL, 0, 3);
INSERT INTO files VALUES (5, 'a5513deb7cb5d441668a3f10a390697ee60bb6e66fff53d510dc41fae6818d5f', '95671fa2b623780888609c6c305d730bb8699ff3', 640, @stored:a5513deb7cb5d441668a3f10a390697ee60bb6e66fff53d510dc41fae6818d5f@, 3, 1700086397, '{"machine":62,"symbol_level":0,"symbol_count":0,"is_executable":false,"is_debuginfo":true,"has_dwarf":true,"layout_hash":"fd73a361fc47b7e8","code_hash":"","build_id":"95671fa2b623780888609c6c305d730bb8699ff3","version":3}', 1, 'fd73a361fc47b7e8', NULL, 0, 3);
INSERT INTO files VALUES (6, 'd5d5e7c45286332a0dbd03fb0d8f37e9a80dd414b2251061a184888e7c08adbc', '06de78fc9c3a039b2841f6c6d2acbc788a4ca085', 1520, @stored:d5d5e7c45286332a0dbd03fb0d8f37e9a80dd414b2251061a184888e7c08adbc@, 3, 1700086397, '{"machine":62,"symbol_level":3,"symbol_count":4,"is_executable":false,"is_debuginfo":true,"has_dwarf":true,"layout_hash":"5318ece00d7a0815","code_hash":"","build_id":"06de78fc9c3a039b2841f6c6d2acbc788a4ca085","version":3}', 1, '5318ece00d7a0815', NULL, 0, 3);
INSERT INTO files VALUES (7, 'f78a708da04434405dae950d91916bb696a1e7aef75068eb0d48d679742c5185', '06de78fc9c3a039b2841f6c6d2acbc788a4ca085', 728, @stored:f78a708da04434405dae950d91916bb696a1e7aef75068eb0d48d679742c5185@, 3, 1700086397, '{"machine":62,"symbol_level":0,"symbol_count":0,"is_executable":true,"is_debuginfo":false,"has_dwarf":false,"layout_hash":"5318ece00d7a0815","code_hash":"64d81960","build_id":"06de78fc9c3a039b2841f6c6d2acbc788a4ca085","version":3,"content_id":"htlhash-49d45375f47b75e5037f1a3d387f525b"}', 0, '5318ece00d7a0815', '64d81960', 0, 3);
INSERT INTO files VALUES (8, 'b6e1d06e4c6eb812a3b457a6570508db95eb3230d9282ff27245eed4659fd25b', '1d068522735ee11ed65eb018e02a78377c9fe516', 728, @stored:b6e1d06e4c6eb812a3b457a6570508db95eb3230d9282ff27245eed4659fd25b@, 3, 1700086397, '{"machine":62,"symbol_level":0,"symbol_count":0,"is_executable":true,"is_debuginfo":false,"has_dwarf":false,"layout_hash":"5318ece00d7a0815","code_hash":"70adf9d2","build_id":"1d068522735ee11ed65eb018e02a78377c9fe516","version":3,"content_id":"htlhash-110ecaae29a84b15be9a86ec47911393"}', 0, '5318ece00d7a0815', '70adf9d2', 0, 3);
INSERT INTO files VALUES (9, '01d60e66877fc90ab88b89a5d59f0ffd7bca559c591c281afa250b4d9cce0ec4', '67805069b9d0f7161a6d0b0cda48eba8af532e0b', 728, @stored:01d60e66877fc90ab88b89a5d59f0ffd7bca559c591c281afa250b4d9cce0ec4@, 3, 1700086397, '{"machine":62,"symbol_level":0,"symbol_count":0,"is_executable":true,"is_debuginfo":false,"has_dwarf":false,"layout_hash":"5318ece00d7a0815","code_hash":"a3cca49b","build_id":"67805069b9d0f7161a6d0b0cda48eba8af532e0b","version":3,"content_id":"htlhash-76f9eb4b2df55af8e427dd6998df35d5"}', 0, '5318ece00d7a0815', 'a3cca49b', 0, 3);
INSERT INTO files VALUES (10, '1a31c932c3dc3ec97836d3d461301ecf81a539e8def480ca73a3957c3d4b8379', '94d5cab6f5fe3422a447ab15436e7a672bc0c09a', 728, @stored:1a31c932c3dc3ec97836d3d461301ecf81a539e8def480ca73a3957c3d4b8379@, 3, 1700086397, '{"machine":62,"symbol_level":0,"symbol_count":0,"is_executable":true,"is_debuginfo":false,"has_dwarf":false,"layout_hash":"5318ece00d7a0815","code_hash":"6d723da2","build_id":"94d5cab6f5fe3422a447ab15436e7a672bc0c09a","version":3,"content_id":"htlhash-943b47ae87ebaf44d4a0fb6150c6dbe7"}', 0, '5318ece00d7a0815', '6d723da2', 0, 3);
INSERT INTO files VALUES (11, 'aa35c29a1b833eb62b0f1981ec4503dde3f061ede7bace99415c9c37fa6f2d99', NULL, 536, @stored:aa35c29a1b833eb62b0f1981ec4503dde3f061ede7bace99415c9c37fa6f2d99@, 3, 1700086397, '{"machine":62,"symbol_level":0,"symbol_count":0,"is_executable":false,"is_debuginfo":true,"has_dwarf":false,"layout_hash":"fd73a361fc47b7e8","code_hash":"","build_id":null,"version":3,"aliases":["dwo:dc464d6ba84e62df"]}', 0, 'fd73a361fc47b7e8', NULL, 0, 3);
INSERT INTO files VALUES (12, '7f1b9308f74dfa0cb935eb455c8d6cf26caa8bddffc9ee146adf35b830204cdf', 'f40369e790b9db98911019eb04c98aa928f3a4e4', 1512, @stored:7f1b9308f74dfa0cb935eb455c8d6cf26caa8bddffc9ee146adf35b830204cdf@, 2, 1700086399, '{"machine":62,"symbol_level":3,"symbol_count":4,"is_executable":false,"is_debuginfo":true,"has_dwarf":true,"layout_hash":"5318ece00d7a0815","code_hash":"","build_id":"f40369e790b9db98911019eb04c98aa928f3a4e4","version":3}', 1, '5318ece00d7a0815', NULL, 0, 3);
INSERT INTO files VALUES (13, '68f2d3ec2b15e1533b6da31a35cb5263177f82ef078621dfd6d02ae68d13a9e4', 'c65a0fb7e74ffd2c9fc3a0f9aacb0f6a24b0a68b', 231, @stored:68f2d3ec2b15e1533b6da31a35cb5263177f82ef078621dfd6d02ae68d13a9e4@, 2, 1700086399, '{"machine":0,"symbol_level":0,"symbol_count":6,"is_executable":false,"is_debuginfo":false,"has_dwarf":false,"layout_hash":"","code_hash":"","build_id":"c65a0fb7e74ffd2c9fc3a0f9aacb0f6a24b0a68b","format":"kallsyms","version":3,"is_kallsyms":true}', 0, NULL, NULL, 0, 3);
INSERT INTO files VALUES (14, '5845847555a0ac02e23929a939eff3c7a90b4264de102b223d0125b63ba92980', 'fd54d5aa0112760b77af49308da7e6c75ab1adf2', 1512, @stored:5845847555a0ac02e23929a939eff3c7a90b4264de102b223d0125b63ba92980@, 1, 1700086399, '{"machine":62,"symbol_level":3,"symbol_count":4,"is_executable":false,"is_debuginfo":true,"has_dwarf":true,"layout_hash":"5318ece00d7a0815","code_hash":"","build_id":"fd54d5aa0112760b77af49308da7e6c75ab1adf2","version":3}', 1, '5318ece00d7a0815', NULL, 0, 3);
CREATE INDEX files_awaiting_sources ON files (id) WHERE awaits_sources = 1;
CREATE INDEX files_by_build_id ON files (build_id);
CREATE TABLE aliases (
            alias TEXT NOT NULL,
            file BIGINT NOT NULL REFERENCES files ON DELETE CASCADE,
            PRIMARY KEY (alias, file)
        );
INSERT INTO aliases VALUES ('htlhash-97f6848eca8fce8e6b49047e44a5c8e6', 3);
INSERT INTO aliases VALUES ('htlhash-49d45375f47b75e5037f1a3d387f525b', 7);
INSERT INTO aliases VALUES ('htlhash-110ecaae29a84b15be9a86ec47911393', 8);
INSERT INTO aliases VALUES ('htlhash-76f9eb4b2df55af8e427dd6998df35d5', 9);
INSERT INTO aliases VALUES ('htlhash-943b47ae87ebaf44d4a0fb6150c6dbe7', 10);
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
            package BLOB, kind TEXT, members BLOB, package_release TEXT, stated_package BLOB,  -- the last part of the path; NULL for a loose file
            UNIQUE (file, path, member)
        );
INSERT INTO origins VALUES (1, 1, CAST('@tree@/bin/shop.debug' AS BLOB), CAST('' AS BLOB), 1700000000, NULL, CAST('shop.debug' AS BLOB), NULL, 'scan', CAST('' AS BLOB), NULL, NULL);
INSERT INTO origins VALUES (2, 2, CAST('@tree@/split/basket.debug' AS BLOB), CAST('' AS BLOB), 1700000000, NULL, CAST('basket.debug' AS BLOB), NULL, 'scan', CAST('' AS BLOB), NULL, NULL);
INSERT INTO origins VALUES (3, 3, CAST('@tree@/bin/till' AS BLOB), CAST('' AS BLOB), 1700000000, NULL, CAST('till' AS BLOB), NULL, 'scan', CAST('' AS BLOB), NULL, NULL);
INSERT INTO origins VALUES (4, 4, CAST('@tree@/pool/shop-dbgsym_1.0-1_amd64.deb' AS BLOB), CAST('/usr/lib/debug/.build-id/1d/068522735ee11ed65eb018e02a78377c9fe516.debug' AS BLOB), 1700000000, CAST('_1.0' AS BLOB), CAST('068522735ee11ed65eb018e02a78377c9fe516.debug' AS BLOB), CAST('shop-dbgsym_1.0-1_amd64.deb' AS BLOB), 'scan', CAST('/usr/lib/debug/.build-id/1d/068522735ee11ed65eb018e02a78377c9fe516.debug' AS BLOB), '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}', CAST('sample' AS BLOB));
INSERT INTO origins VALUES (5, 5, CAST('@tree@/pool/shop-dbgsym_1.0-1_amd64.deb' AS BLOB), CAST('/usr/lib/debug/.dwz/x86_64-linux-gnu/shop.debug' AS BLOB), 1700000000, CAST('_1.0' AS BLOB), CAST('shop.debug' AS BLOB), CAST('shop-dbgsym_1.0-1_amd64.deb' AS BLOB), 'scan', CAST('/usr/lib/debug/.dwz/x86_64-linux-gnu/shop.debug' AS BLOB), '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}', CAST('sample' AS BLOB));
INSERT INTO origins VALUES (6, 6, CAST('@tree@/pool/shop-dbgsym_1.1-1_amd64.deb' AS BLOB), CAST('/usr/lib/debug/.build-id/06/de78fc9c3a039b2841f6c6d2acbc788a4ca085.debug' AS BLOB), 1700000000, CAST('_1.0' AS BLOB), CAST('de78fc9c3a039b2841f6c6d2acbc788a4ca085.debug' AS BLOB), CAST('shop-dbgsym_1.1-1_amd64.deb' AS BLOB), 'scan', CAST('/usr/lib/debug/.build-id/06/de78fc9c3a039b2841f6c6d2acbc788a4ca085.debug' AS BLOB), '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}', CAST('sample' AS BLOB));
INSERT INTO origins VALUES (7, 7, CAST('@tree@/pool/shop_1.1-1_amd64.deb' AS BLOB), CAST('/usr/bin/shop' AS BLOB), 1700000000, CAST('_1.0' AS BLOB), CAST('shop' AS BLOB), CAST('shop_1.1-1_amd64.deb' AS BLOB), 'scan', CAST('/usr/bin/shop' AS BLOB), '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}', CAST('sample' AS BLOB));
INSERT INTO origins VALUES (8, 8, CAST('@tree@/pool/shop_1.0-1_amd64.deb' AS BLOB), CAST('/usr/bin/shop' AS BLOB), 1700000000, CAST('_1.0' AS BLOB), CAST('shop' AS BLOB), CAST('shop_1.0-1_amd64.deb' AS BLOB), 'scan', CAST('/usr/bin/shop' AS BLOB), '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}', CAST('sample' AS BLOB));
INSERT INTO origins VALUES (9, 9, CAST('@tree@/bin/shop' AS BLOB), CAST('' AS BLOB), 1700000000, NULL, CAST('shop' AS BLOB), NULL, 'scan', CAST('' AS BLOB), NULL, NULL);
INSERT INTO origins VALUES (10, 10, CAST('@tree@/split/basket' AS BLOB), CAST('' AS BLOB), 1700000000, NULL, CAST('basket' AS BLOB), NULL, 'scan', CAST('' AS BLOB), NULL, NULL);
INSERT INTO origins VALUES (11, 11, CAST('@tree@/split/shop.dwo' AS BLOB), CAST('' AS BLOB), 1700000000, NULL, CAST('shop.dwo' AS BLOB), NULL, 'scan', CAST('' AS BLOB), NULL, NULL);
INSERT INTO origins VALUES (12, 12, CAST('upload:checkout.debug' AS BLOB), CAST('' AS BLOB), 1700086399, NULL, CAST('checkout.debug' AS BLOB), NULL, 'upload', CAST('' AS BLOB), NULL, NULL);
INSERT INTO origins VALUES (13, 13, CAST('upload:c65a0fb7e74ffd2c9fc3a0f9aacb0f6a24b0a68b.kallsyms' AS BLOB), CAST('' AS BLOB), 1700086399, NULL, CAST('c65a0fb7e74ffd2c9fc3a0f9aacb0f6a24b0a68b.kallsyms' AS BLOB), NULL, 'upload', CAST('' AS BLOB), NULL, NULL);
INSERT INTO origins VALUES (14, 14, CAST('http://127.0.0.1:35395/buildid/fd54d5aa0112760b77af49308da7e6c75ab1adf2/debuginfo' AS BLOB), CAST('' AS BLOB), 1700086399, NULL, CAST('debuginfo' AS BLOB), NULL, 'upstream', CAST('' AS BLOB), NULL, NULL);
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
    mtime BIGINT NOT NULL, kind TEXT, members BLOB, package_release TEXT,
            PRIMARY KEY (file, name)
        );
INSERT INTO sources VALUES (1, '/build/loose/shop.cc', '7baa2a06a0e9e968ef25c3936df24bdfb5a26533e6837515110503dad7f97609', 148, @stored:7baa2a06a0e9e968ef25c3936df24bdfb5a26533e6837515110503dad7f97609@, 3, CAST('@tree@/src/loose/shop.cc' AS BLOB), CAST('' AS BLOB), 1700000000, 'scan', CAST('' AS BLOB), NULL);
INSERT INTO sources VALUES (1, '/build/loose/shop.h', 'b9dbe1e9f7a9a689e11677ca7f5f85c49b6393ba019216a98afabcecbd243a00', 51, @stored:b9dbe1e9f7a9a689e11677ca7f5f85c49b6393ba019216a98afabcecbd243a00@, 3, CAST('@tree@/src/loose/shop.h' AS BLOB), CAST('' AS BLOB), 1700000000, 'scan', CAST('' AS BLOB), NULL);
INSERT INTO sources VALUES (2, '/build/split/shop.cc', '8300ec95a2d27931b11cc13800999a531d0a0655fd03a2cb2c1ad9186501030b', 149, @stored:8300ec95a2d27931b11cc13800999a531d0a0655fd03a2cb2c1ad9186501030b@, 3, CAST('@tree@/src/split/shop.cc' AS BLOB), CAST('' AS BLOB), 1700000000, 'scan', CAST('' AS BLOB), NULL);
INSERT INTO sources VALUES (2, '/build/split/shop.h', '15bb48ea71337ac05cf443a934076f321890deabe9e532c6360d05cffe529abe', 51, @stored:15bb48ea71337ac05cf443a934076f321890deabe9e532c6360d05cffe529abe@, 3, CAST('@tree@/src/split/shop.h' AS BLOB), CAST('' AS BLOB), 1700000000, 'scan', CAST('' AS BLOB), NULL);
INSERT INTO sources VALUES (6, '/usr/src/shop-1.1/shop.cc', 'fdea2b09462c52bdbe024bcb87c536ae5988fa6a1ecb746c5f6c4c138c70ed28', 153, @stored:fdea2b09462c52bdbe024bcb87c536ae5988fa6a1ecb746c5f6c4c138c70ed28@, 3, CAST('@tree@/pool/shop-source_1.1-1_amd64.deb' AS BLOB), CAST('/usr/src/shop-1.1/shop.cc' AS BLOB), 1700000000, 'scan', CAST('/usr/src/shop-1.1/shop.cc' AS BLOB), '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}');
INSERT INTO sources VALUES (6, '/usr/src/shop-1.1/shop.h', 'fffe1831b17dacf0a4c3b48b03100b67ba35d9dd90b016889d47d20e90ae268c', 53, @stored:fffe1831b17dacf0a4c3b48b03100b67ba35d9dd90b016889d47d20e90ae268c@, 3, CAST('@tree@/pool/shop-source_1.1-1_amd64.deb' AS BLOB), CAST('/usr/src/shop-1.1/shop.h' AS BLOB), 1700000000, 'scan', CAST('/usr/src/shop-1.1/shop.h' AS BLOB), '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}');
INSERT INTO sources VALUES (4, '/usr/src/shop-1.0/shop.cc', 'c09b8a9dd0402263f7426002b39ba8a3fb56099cbf9e50b465d37b2ef56b6097', 152, @stored:c09b8a9dd0402263f7426002b39ba8a3fb56099cbf9e50b465d37b2ef56b6097@, 3, CAST('@tree@/pool/shop-source_1.0-1_amd64.deb' AS BLOB), CAST('/usr/src/shop-1.0/shop.cc' AS BLOB), 1700000000, 'scan', CAST('/usr/src/shop-1.0/shop.cc' AS BLOB), '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}');
INSERT INTO sources VALUES (4, '/usr/src/shop-1.0/shop.h', 'de2a62986816398474d0cc49145598341fe69547d9101c34dda911ae51e04891', 53, @stored:de2a62986816398474d0cc49145598341fe69547d9101c34dda911ae51e04891@, 3, CAST('@tree@/pool/shop-source_1.0-1_amd64.deb' AS BLOB), CAST('/usr/src/shop-1.0/shop.h' AS BLOB), 1700000000, 'scan', CAST('/usr/src/shop-1.0/shop.h' AS BLOB), '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}');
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
    mtime BIGINT NOT NULL, kind TEXT, members BLOB, package_release TEXT,
            PRIMARY KEY (name, path, digest)
        );
INSERT INTO offered_sources VALUES (1700086397, 0, CAST('_1.0' AS BLOB), '/usr/src/shop-1.0/shop.cc', 'c09b8a9dd0402263f7426002b39ba8a3fb56099cbf9e50b465d37b2ef56b6097', 152, @stored:c09b8a9dd0402263f7426002b39ba8a3fb56099cbf9e50b465d37b2ef56b6097@, 3, CAST('@tree@/pool/shop-source_1.0-1_amd64.deb' AS BLOB), CAST('/usr/src/shop-1.0/shop.cc' AS BLOB), 1700000000, 'scan', CAST('/usr/src/shop-1.0/shop.cc' AS BLOB), '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}');
INSERT INTO offered_sources VALUES (1700086397, 0, CAST('_1.0' AS BLOB), '/usr/src/shop-1.0/shop.h', 'de2a62986816398474d0cc49145598341fe69547d9101c34dda911ae51e04891', 53, @stored:de2a62986816398474d0cc49145598341fe69547d9101c34dda911ae51e04891@, 3, CAST('@tree@/pool/shop-source_1.0-1_amd64.deb' AS BLOB), CAST('/usr/src/shop-1.0/shop.h' AS BLOB), 1700000000, 'scan', CAST('/usr/src/shop-1.0/shop.h' AS BLOB), '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}');
INSERT INTO offered_sources VALUES (1700086397, 0, CAST('_1.0' AS BLOB), '/usr/src/shop-1.1/shop.cc', 'fdea2b09462c52bdbe024bcb87c536ae5988fa6a1ecb746c5f6c4c138c70ed28', 153, @stored:fdea2b09462c52bdbe024bcb87c536ae5988fa6a1ecb746c5f6c4c138c70ed28@, 3, CAST('@tree@/pool/shop-source_1.1-1_amd64.deb' AS BLOB), CAST('/usr/src/shop-1.1/shop.cc' AS BLOB), 1700000000, 'scan', CAST('/usr/src/shop-1.1/shop.cc' AS BLOB), '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}');
INSERT INTO offered_sources VALUES (1700086397, 0, CAST('_1.0' AS BLOB), '/usr/src/shop-1.1/shop.h', 'fffe1831b17dacf0a4c3b48b03100b67ba35d9dd90b016889d47d20e90ae268c', 53, @stored:fffe1831b17dacf0a4c3b48b03100b67ba35d9dd90b016889d47d20e90ae268c@, 3, CAST('@tree@/pool/shop-source_1.1-1_amd64.deb' AS BLOB), CAST('/usr/src/shop-1.1/shop.h' AS BLOB), 1700000000, 'scan', CAST('/usr/src/shop-1.1/shop.h' AS BLOB), '{"format":"deb","name":"sample","version":"1.0","architecture":"all","source_name":"sample","source_version":"1.0"}');
CREATE INDEX offered_sources_by_digest ON offered_sources (digest);
CREATE INDEX offered_sources_by_package ON offered_sources (path);
CREATE INDEX offered_sources_by_family ON offered_sources (family);
CREATE TABLE uses (build_id TEXT PRIMARY KEY, used_at BIGINT NOT NULL);
INSERT INTO uses VALUES ('67805069b9d0f7161a6d0b0cda48eba8af532e0b', 1700086399);
INSERT INTO uses VALUES ('fd54d5aa0112760b77af49308da7e6c75ab1adf2', 1700086399);
CREATE TABLE pins (build_id TEXT PRIMARY KEY);
INSERT INTO pins VALUES ('1d068522735ee11ed65eb018e02a78377c9fe516');
INSERT INTO pins VALUES ('abababababababababababababababababababab');
CREATE TABLE tokens (
            name TEXT PRIMARY KEY,
            hash TEXT NOT NULL UNIQUE,
            scopes TEXT NOT NULL,
            created_at BIGINT NOT NULL
        );
INSERT INTO tokens VALUES ('ci', '930572ce2365ca5ce72f45b88d8a84ecd737556620d860a3a93a5d1f2d201c40', 'upload', 1700086397);
INSERT INTO tokens VALUES ('reader', '1db32698554a96edbccf3fc9c76ea5b32e6de7638d6e3cd0863552066a5bce08', 'read', 1700086397);
CREATE TABLE visits (
            directory BLOB NOT NULL,
            name BLOB NOT NULL,
            fingerprint TEXT NOT NULL,
            error TEXT,
            retry SMALLINT NOT NULL, scan_version SMALLINT NOT NULL DEFAULT 1,
            PRIMARY KEY (directory, name)
        ) WITHOUT ROWID;
INSERT INTO visits VALUES (CAST('@tree@/bin' AS BLOB), CAST('broken' AS BLOB), '@fingerprint:bin/broken@', 'the ELF file is cut short: it has 200 bytes, and its section table should end at 728', 0, 2);
INSERT INTO visits VALUES (CAST('@tree@/bin' AS BLOB), CAST('shop' AS BLOB), '@fingerprint:bin/shop@', NULL, 0, 2);
INSERT INTO visits VALUES (CAST('@tree@/bin' AS BLOB), CAST('shop.debug' AS BLOB), '@fingerprint:bin/shop.debug@', NULL, 0, 2);
INSERT INTO visits VALUES (CAST('@tree@/bin' AS BLOB), CAST('till' AS BLOB), '@fingerprint:bin/till@', NULL, 0, 2);
INSERT INTO visits VALUES (CAST('@tree@/pool' AS BLOB), CAST('shop-dbgsym_1.0-1_amd64.deb' AS BLOB), '@fingerprint:pool/shop-dbgsym_1.0-1_amd64.deb@', NULL, 0, 2);
INSERT INTO visits VALUES (CAST('@tree@/pool' AS BLOB), CAST('shop-dbgsym_1.1-1_amd64.deb' AS BLOB), '@fingerprint:pool/shop-dbgsym_1.1-1_amd64.deb@', NULL, 0, 2);
INSERT INTO visits VALUES (CAST('@tree@/pool' AS BLOB), CAST('shop-source_1.0-1_amd64.deb' AS BLOB), '@fingerprint:pool/shop-source_1.0-1_amd64.deb@', NULL, 0, 2);
INSERT INTO visits VALUES (CAST('@tree@/pool' AS BLOB), CAST('shop-source_1.1-1_amd64.deb' AS BLOB), '@fingerprint:pool/shop-source_1.1-1_amd64.deb@', NULL, 0, 2);
INSERT INTO visits VALUES (CAST('@tree@/pool' AS BLOB), CAST('shop_1.0-1_amd64.deb' AS BLOB), '@fingerprint:pool/shop_1.0-1_amd64.deb@', NULL, 0, 2);
INSERT INTO visits VALUES (CAST('@tree@/pool' AS BLOB), CAST('shop_1.1-1_amd64.deb' AS BLOB), '@fingerprint:pool/shop_1.1-1_amd64.deb@', NULL, 0, 2);
INSERT INTO visits VALUES (CAST('@tree@/split' AS BLOB), CAST('basket' AS BLOB), '@fingerprint:split/basket@', NULL, 0, 2);
INSERT INTO visits VALUES (CAST('@tree@/split' AS BLOB), CAST('basket.debug' AS BLOB), '@fingerprint:split/basket.debug@', NULL, 0, 2);
INSERT INTO visits VALUES (CAST('@tree@/split' AS BLOB), CAST('shop.dwo' AS BLOB), '@fingerprint:split/shop.dwo@', NULL, 0, 2);
INSERT INTO visits VALUES (CAST('@tree@/src/loose' AS BLOB), CAST('shop.cc' AS BLOB), '@fingerprint:src/loose/shop.cc@', NULL, 0, 2);
INSERT INTO visits VALUES (CAST('@tree@/src/loose' AS BLOB), CAST('shop.h' AS BLOB), '@fingerprint:src/loose/shop.h@', NULL, 0, 2);
INSERT INTO visits VALUES (CAST('@tree@/src/split' AS BLOB), CAST('shop.cc' AS BLOB), '@fingerprint:src/split/shop.cc@', NULL, 0, 2);
INSERT INTO visits VALUES (CAST('@tree@/src/split' AS BLOB), CAST('shop.h' AS BLOB), '@fingerprint:src/split/shop.h@', NULL, 0, 2);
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
INSERT INTO properties VALUES ('last_scan', '{"finished_at":1700086397,"seconds":0.16,"failed":1}');
INSERT INTO properties VALUES ('facts_refreshed:3', '{"last_id":11,"retry_at":null}');
INSERT INTO properties VALUES ('last_scheduled_gc', '1700086399.8395267');
CREATE TABLE changes (id INTEGER PRIMARY KEY, key TEXT NOT NULL);
INSERT INTO changes VALUES (1, '67805069b9d0f7161a6d0b0cda48eba8af532e0b');
INSERT INTO changes VALUES (2, '94d5cab6f5fe3422a447ab15436e7a672bc0c09a');
INSERT INTO changes VALUES (3, 'aaaaaaaaaaaaaaaaaaaa/bbbbbbbbbbbbbbbbbbbb/cccccccccccccccccccc/dddddddddddddddddddd');
INSERT INTO changes VALUES (4, '1d068522735ee11ed65eb018e02a78377c9fe516');
INSERT INTO changes VALUES (5, '95671fa2b623780888609c6c305d730bb8699ff3');
INSERT INTO changes VALUES (6, '06de78fc9c3a039b2841f6c6d2acbc788a4ca085');
INSERT INTO changes VALUES (7, '06de78fc9c3a039b2841f6c6d2acbc788a4ca085');
INSERT INTO changes VALUES (8, '1d068522735ee11ed65eb018e02a78377c9fe516');
INSERT INTO changes VALUES (9, '67805069b9d0f7161a6d0b0cda48eba8af532e0b');
INSERT INTO changes VALUES (10, '94d5cab6f5fe3422a447ab15436e7a672bc0c09a');
INSERT INTO changes VALUES (11, 'aa35c29a1b833eb62b0f1981ec4503dde3f061ede7bace99415c9c37fa6f2d99');
INSERT INTO changes VALUES (12, 'htlhash-97f6848eca8fce8e6b49047e44a5c8e6');
INSERT INTO changes VALUES (13, 'htlhash-49d45375f47b75e5037f1a3d387f525b');
INSERT INTO changes VALUES (14, 'htlhash-110ecaae29a84b15be9a86ec47911393');
INSERT INTO changes VALUES (15, 'htlhash-76f9eb4b2df55af8e427dd6998df35d5');
INSERT INTO changes VALUES (16, 'htlhash-943b47ae87ebaf44d4a0fb6150c6dbe7');
INSERT INTO changes VALUES (17, 'dwo:dc464d6ba84e62df');
INSERT INTO changes VALUES (18, '67805069b9d0f7161a6d0b0cda48eba8af532e0b');
INSERT INTO changes VALUES (19, '94d5cab6f5fe3422a447ab15436e7a672bc0c09a');
INSERT INTO changes VALUES (20, 'aaaaaaaaaaaaaaaaaaaa/bbbbbbbbbbbbbbbbbbbb/cccccccccccccccccccc/dddddddddddddddddddd');
INSERT INTO changes VALUES (21, 'htlhash-97f6848eca8fce8e6b49047e44a5c8e6');
INSERT INTO changes VALUES (22, '1d068522735ee11ed65eb018e02a78377c9fe516');
INSERT INTO changes VALUES (23, '95671fa2b623780888609c6c305d730bb8699ff3');
INSERT INTO changes VALUES (24, '06de78fc9c3a039b2841f6c6d2acbc788a4ca085');
INSERT INTO changes VALUES (25, '06de78fc9c3a039b2841f6c6d2acbc788a4ca085');
INSERT INTO changes VALUES (26, 'htlhash-49d45375f47b75e5037f1a3d387f525b');
INSERT INTO changes VALUES (27, '1d068522735ee11ed65eb018e02a78377c9fe516');
INSERT INTO changes VALUES (28, 'htlhash-110ecaae29a84b15be9a86ec47911393');
INSERT INTO changes VALUES (29, '67805069b9d0f7161a6d0b0cda48eba8af532e0b');
INSERT INTO changes VALUES (30, 'htlhash-76f9eb4b2df55af8e427dd6998df35d5');
INSERT INTO changes VALUES (31, '94d5cab6f5fe3422a447ab15436e7a672bc0c09a');
INSERT INTO changes VALUES (32, 'htlhash-943b47ae87ebaf44d4a0fb6150c6dbe7');
INSERT INTO changes VALUES (33, 'dwo:dc464d6ba84e62df');
INSERT INTO changes VALUES (34, 'tokens:');
INSERT INTO changes VALUES (35, 'tokens:');
INSERT INTO changes VALUES (36, '1d068522735ee11ed65eb018e02a78377c9fe516');
INSERT INTO changes VALUES (37, 'abababababababababababababababababababab');
INSERT INTO changes VALUES (38, 'f40369e790b9db98911019eb04c98aa928f3a4e4');
INSERT INTO changes VALUES (39, 'f40369e790b9db98911019eb04c98aa928f3a4e4');
INSERT INTO changes VALUES (40, 'c65a0fb7e74ffd2c9fc3a0f9aacb0f6a24b0a68b');
INSERT INTO changes VALUES (41, 'c65a0fb7e74ffd2c9fc3a0f9aacb0f6a24b0a68b');
INSERT INTO changes VALUES (42, 'fd54d5aa0112760b77af49308da7e6c75ab1adf2');
INSERT INTO changes VALUES (43, 'fd54d5aa0112760b77af49308da7e6c75ab1adf2');
CREATE TRIGGER log_insert_files AFTER insert  ON files FOR EACH ROW BEGIN INSERT INTO changes (key) SELECT coalesce(NEW.build_id, NEW.digest) UNION ALL SELECT alias FROM aliases WHERE file = NEW.id; END;
CREATE TRIGGER log_update_files AFTER update OF build_id, size, stored_size, trust, facts, has_dwarf ON files FOR EACH ROW BEGIN INSERT INTO changes (key) SELECT coalesce(OLD.build_id, OLD.digest) UNION ALL SELECT alias FROM aliases WHERE file = OLD.id UNION SELECT coalesce(NEW.build_id, NEW.digest) UNION ALL SELECT alias FROM aliases WHERE file = NEW.id; END;
CREATE TRIGGER log_delete_files AFTER delete  ON files FOR EACH ROW BEGIN INSERT INTO changes (key) SELECT coalesce(OLD.build_id, OLD.digest) UNION ALL SELECT alias FROM aliases WHERE file = OLD.id; END;
CREATE TRIGGER log_insert_aliases AFTER insert  ON aliases FOR EACH ROW BEGIN INSERT INTO changes (key) SELECT NEW.alias; END;
CREATE TRIGGER log_update_aliases AFTER update  ON aliases FOR EACH ROW BEGIN INSERT INTO changes (key) SELECT OLD.alias UNION SELECT NEW.alias; END;
CREATE TRIGGER log_delete_aliases AFTER delete  ON aliases FOR EACH ROW BEGIN INSERT INTO changes (key) SELECT OLD.alias; END;
CREATE TRIGGER log_insert_origins AFTER insert  ON origins FOR EACH ROW BEGIN INSERT INTO changes (key) SELECT build_id FROM files WHERE id = NEW.file AND build_id IS NOT NULL UNION ALL SELECT alias FROM aliases WHERE file = NEW.file; END;
CREATE TRIGGER log_update_origins AFTER update  ON origins FOR EACH ROW BEGIN INSERT INTO changes (key) SELECT build_id FROM files WHERE id = OLD.file AND build_id IS NOT NULL UNION ALL SELECT alias FROM aliases WHERE file = OLD.file UNION SELECT build_id FROM files WHERE id = NEW.file AND build_id IS NOT NULL UNION ALL SELECT alias FROM aliases WHERE file = NEW.file; END;
CREATE TRIGGER log_delete_origins AFTER delete  ON origins FOR EACH ROW BEGIN INSERT INTO changes (key) SELECT build_id FROM files WHERE id = OLD.file AND build_id IS NOT NULL UNION ALL SELECT alias FROM aliases WHERE file = OLD.file; END;
CREATE TRIGGER log_insert_pins AFTER insert  ON pins FOR EACH ROW BEGIN INSERT INTO changes (key) SELECT NEW.build_id; END;
CREATE TRIGGER log_update_pins AFTER update  ON pins FOR EACH ROW BEGIN INSERT INTO changes (key) SELECT OLD.build_id UNION SELECT NEW.build_id; END;
CREATE TRIGGER log_delete_pins AFTER delete  ON pins FOR EACH ROW BEGIN INSERT INTO changes (key) SELECT OLD.build_id; END;
CREATE TRIGGER log_insert_tokens AFTER insert  ON tokens FOR EACH ROW BEGIN INSERT INTO changes (key) SELECT 'tokens:'; END;
CREATE TRIGGER log_update_tokens AFTER update  ON tokens FOR EACH ROW BEGIN INSERT INTO changes (key) SELECT 'tokens:' UNION SELECT 'tokens:'; END;
CREATE TRIGGER log_delete_tokens AFTER delete  ON tokens FOR EACH ROW BEGIN INSERT INTO changes (key) SELECT 'tokens:'; END;
CREATE TRIGGER prune_changes AFTER INSERT ON changes BEGIN DELETE FROM changes WHERE id <= NEW.id - 10000; END;
CREATE TABLE repositories (
            key TEXT PRIMARY KEY,
            name TEXT NOT NULL,
            attempted_at DOUBLE PRECISION NOT NULL,
            refreshed_at DOUBLE PRECISION,
            error TEXT,
            failures BIGINT NOT NULL,
            revision TEXT,  -- this and the rest are NULL until an index has been read
            state TEXT,
            valid_until DOUBLE PRECISION,
            packages BIGINT,
            build_ids BIGINT
        );
CREATE TABLE repository_indexes (
            key TEXT PRIMARY KEY,
            revision TEXT NOT NULL,
            content BLOB NOT NULL
        );
CREATE TRIGGER log_insert_repositories AFTER insert  ON repositories FOR EACH ROW BEGIN INSERT INTO changes (key) SELECT 'repositories:'; END;
CREATE TRIGGER log_update_repositories AFTER update  ON repositories FOR EACH ROW BEGIN INSERT INTO changes (key) SELECT 'repositories:' UNION SELECT 'repositories:'; END;
CREATE TRIGGER log_delete_repositories AFTER delete  ON repositories FOR EACH ROW BEGIN INSERT INTO changes (key) SELECT 'repositories:'; END;
CREATE TRIGGER log_insert_repository_indexes AFTER insert  ON repository_indexes FOR EACH ROW BEGIN INSERT INTO changes (key) SELECT 'repositories:'; END;
CREATE TRIGGER log_update_repository_indexes AFTER update  ON repository_indexes FOR EACH ROW BEGIN INSERT INTO changes (key) SELECT 'repositories:' UNION SELECT 'repositories:'; END;
CREATE TRIGGER log_delete_repository_indexes AFTER delete  ON repository_indexes FOR EACH ROW BEGIN INSERT INTO changes (key) SELECT 'repositories:'; END;
CREATE INDEX origins_by_stated_package ON origins (stated_package, id DESC) WHERE stated_package IS NOT NULL;
COMMIT;
