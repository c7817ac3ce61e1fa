BEGIN TRANSACTION;
CREATE TABLE guardednodes_entries (
            seq INTEGER PRIMARY KEY,
            id TEXT NOT NULL UNIQUE,
            name TEXT NOT NULL,
            parts TEXT NOT NULL,
            kind TEXT NOT NULL,
            key TEXT NOT NULL,
            parent TEXT,
            status TEXT NOT NULL DEFAULT 'none',
            generation INTEGER NOT NULL DEFAULT 0,
            attempts INTEGER NOT NULL DEFAULT 0,
            sent INTEGER NOT NULL DEFAULT 0,
            spent INTEGER NOT NULL DEFAULT 0,
            unconfirmed INTEGER NOT NULL DEFAULT 0,
            redo INTEGER NOT NULL DEFAULT 0,
            repeats INTEGER NOT NULL DEFAULT 0,
            pruned INTEGER NOT NULL DEFAULT 0,
            decision TEXT NOT NULL DEFAULT '',
            "rollback" TEXT NOT NULL DEFAULT '',
            holder TEXT,
            thread_id TEXT,
            fingerprint TEXT,
            error TEXT,
            created_at DOUBLE PRECISION NOT NULL DEFAULT 0,
            updated_at DOUBLE PRECISION NOT NULL DEFAULT 0,
            started_at DOUBLE PRECISION NOT NULL DEFAULT 0,
            first_sent_at DOUBLE PRECISION NOT NULL DEFAULT 0,
            ended_at DOUBLE PRECISION NOT NULL DEFAULT 0,
            lease_until DOUBLE PRECISION NOT NULL DEFAULT 0,
            not_before DOUBLE PRECISION NOT NULL DEFAULT 0,
            version BIGINT NOT NULL,
            history TEXT NOT NULL DEFAULT '',
            request BLOB,
            result BLOB,
            snapshot BLOB
        );
INSERT INTO "guardednodes_entries" VALUES(1,'c0de8c3f-beca-41f5-afa1-0e27a605562c','pruned','["A"]','irreversible','c0de8c3f-beca-41f5-afa1-0e27a605562c',NULL,'done',0,1,1,0,0,0,0,1,'','','host 1 1 1',NULL,NULL,NULL,1.79819308760722661013e+09,1798193087.6081,1.79819308760632467266e+09,1.79819308760632467266e+09,0.0,1.79819311760722661021e+09,0.0,7670998897595736124,'',NULL,NULL,NULL);
INSERT INTO "guardednodes_entries" VALUES(2,'e093af5b-4963-4f12-9403-a600c5fbd692','done','["A"]','irreversible','e093af5b-4963-4f12-9403-a600c5fbd692',NULL,'done',0,1,1,0,0,0,0,0,'','','host 1 1 1','t','7e84cbf0f7a7c92c037058665d66152f8eb8580ab2534e52c877bccceb9cc7bf',NULL,1.79819308761505770683e+09,1.79819308761622977249e+09,1.79819308761493277552e+09,1.79819308761493277552e+09,0.0,1.79819311761505770683e+09,0.0,8882644833810199466,'{"at":1798193087.615058,"event":"intent","status":"running","attempt":1,"key":"e093af5b-4963-4f12-9403-a600c5fbd692","task":"13351298-4aba-188d-a66e-c611f4be6eb6","checkpoint":"1f2004a9-dc0b-66ac-8000-5bf97a5f1b37","step":1}
{"at":1798193087.616230,"event":"succeeded","status":"done","attempt":1}
',X'6D73677061636B0081A6616D6F756E7405',X'6D73677061636B0081A772656365697074A27231',NULL);
INSERT INTO "guardednodes_entries" VALUES(3,'c167d74d-43ee-41b8-bb07-3b7ee74d61dd','doubt','["A"]','irreversible','c167d74d-43ee-41b8-bb07-3b7ee74d61dd',NULL,'in_doubt',0,1,1,0,0,0,0,0,'','','host 1 1 1',NULL,NULL,'ConnectionError: no reply',1.7981930876174294948e+09,1.79819308761821937568e+09,1.79819308761738085749e+09,1.79819308761738085749e+09,1.79819308761818861964e+09,1.79819311761742949484e+09,0.0,8500778967034683507,'{"at":1798193087.617429,"event":"intent","status":"running","attempt":1,"key":"c167d74d-43ee-41b8-bb07-3b7ee74d61dd"}
{"at":1798193087.618219,"event":"lost","status":"in_doubt","attempt":1,"error":"ConnectionError: no reply"}
',NULL,NULL,NULL);
INSERT INTO "guardednodes_entries" VALUES(4,'36740028-33e2-447f-8c2a-e47519109b56','refused','["A"]','irreversible','36740028-33e2-447f-8c2a-e47519109b56',NULL,'failed',0,1,0,1,0,0,0,0,'','','host 1 1 1',NULL,NULL,'ConnectionError: no reply',1.79819308761859440802e+09,1.79819308761923813818e+09,1.79819308761855506896e+09,1.79819308761855506896e+09,0.0,1.79819311761859440806e+09,0.0,7888741443224287221,'{"at":1798193087.618594,"event":"intent","status":"running","attempt":1,"key":"36740028-33e2-447f-8c2a-e47519109b56"}
{"at":1798193087.619238,"event":"refused","status":"failed","attempt":1,"error":"ConnectionError: no reply"}
',NULL,NULL,NULL);
INSERT INTO "guardednodes_entries" VALUES(5,'200bb050-9ff2-495a-9452-49dc3b500a7d','undoing','["A"]','reversible','200bb050-9ff2-495a-9452-49dc3b500a7d',NULL,'undoing',0,1,1,0,0,0,0,0,'rolling_back','85e6873b428d4d4d9998223b7a9763d2','host 1 1 1',NULL,NULL,NULL,1.79819308761988568305e+09,1798193087.62141,1.79819308761978793147e+09,1.79819308761978793147e+09,0.0,1.79819311761988568309e+09,0.0,8979662277221223888,'{"at":1798193087.619886,"event":"intent","status":"running","attempt":1,"key":"200bb050-9ff2-495a-9452-49dc3b500a7d"}
{"at":1798193087.620511,"event":"succeeded","status":"done","attempt":1}
{"at":1798193087.620861,"event":"rolling_back","status":"done","attempt":1}
{"at":1798193087.621410,"event":"undo","status":"undoing","attempt":1}
',NULL,X'6D73677061636B0081A772656365697074A27232',X'6279746573006F6C64');
INSERT INTO "guardednodes_entries" VALUES(6,'19245c68-29f4-4f12-9504-8c527f79d93f','undoing:undo','["A"]','undo','19245c68-29f4-4f12-9504-8c527f79d93f','200bb050-9ff2-495a-9452-49dc3b500a7d','in_doubt',0,1,1,0,0,0,0,0,'','','host 1 1 1',NULL,NULL,'ConnectionError: no reply',1.79819308762178754809e+09,1.79819308762244486812e+09,1.79819308762175440784e+09,1.79819308762175440784e+09,1.79819308762242031094e+09,1.79819311762178754804e+09,0.0,7040526794914497808,'{"at":1798193087.621788,"event":"intent","status":"running","attempt":1,"key":"19245c68-29f4-4f12-9504-8c527f79d93f"}
{"at":1798193087.622445,"event":"lost","status":"in_doubt","attempt":1,"error":"ConnectionError: no reply"}
',NULL,NULL,NULL);
INSERT INTO "guardednodes_entries" VALUES(7,'43c95f48-4970-414c-a3a7-afb568b9d971','mirrored','["A"]','reversible','43c95f48-4970-414c-a3a7-afb568b9d971',NULL,'undone',0,0,0,0,0,0,0,0,'mirrored','',NULL,NULL,NULL,NULL,1.79819308762788438796e+09,1.79819308763068747523e+09,0.0,0.0,0.0,0.0,0.0,4664013193899952649,'{"at":1798193087.627884,"event":"mirroring","status":"none","attempt":0}
{"at":1798193087.630687,"event":"cancelled","status":"undone","attempt":0}
',NULL,NULL,NULL);
CREATE TABLE guardednodes_format (version INTEGER NOT NULL);
INSERT INTO "guardednodes_format" VALUES(1);
CREATE TABLE guardednodes_marks (id TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "guardednodes_marks" VALUES('8d7d7960-03ee-42fb-92c7-05b475105b4a','e093af5b-4963-4f12-9403-a600c5fbd692');
COMMIT;
