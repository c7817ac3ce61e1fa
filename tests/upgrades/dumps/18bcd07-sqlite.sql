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
INSERT INTO "guardednodes_entries" VALUES(1,'5b65c445-a041-4045-b996-d5cb9739c1c8','a','["pruned"]','irreversible','5b65c445-a041-4045-b996-d5cb9739c1c8',NULL,'done',0,1,1,0,0,0,0,1,'','','2ccd1640cf9c 6476 237717 0','pruned','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b',NULL,1.79862829181328916553e+09,1.79862829181470561031e+09,1.79862829181221222881e+09,1.79862829181221222881e+09,0.0,1.79862829381328916547e+09,0.0,4735899055877584151,'',NULL,NULL,NULL);
INSERT INTO "guardednodes_entries" VALUES(2,'a15344ff-298d-4b92-b90c-5ca0e68a9c16','a','["1"]','reversible','a15344ff-298d-4b92-b90c-5ca0e68a9c16',NULL,'failed',0,2,1,1,0,0,0,0,'','','2ccd1640cf9c 6476 237717 1',NULL,'7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b','Refused',1.79862829185345387454e+09,1.79862829286616945261e+09,1.79862829286178374293e+09,1.79862829185160541531e+09,1.79862829285853290561e+09,1.79862829386247158056e+09,0.0,5937077690458752634,'{"at":1798628291.853454,"event":"intent","status":"running","attempt":1,"key":"a15344ff-298d-4b92-b90c-5ca0e68a9c16"}
{"at":1798628292.858696,"event":"lost","status":"in_doubt","attempt":1,"error":"its holder died, or lost its lease, before it recorded an outcome"}
{"at":1798628292.860298,"event":"not_applied","status":"failed","attempt":1,"by":"reconcile"}
{"at":1798628292.862472,"event":"intent","status":"running","attempt":2,"key":"a15344ff-298d-4b92-b90c-5ca0e68a9c16"}
{"at":1798628292.863747,"event":"refused","status":"failed","attempt":2,"error":"Refused"}
{"at":1798628292.866169,"event":"late_success","status":"failed","attempt":2,"of_attempt":1,"key":"a15344ff-298d-4b92-b90c-5ca0e68a9c16","result":"bXNncGFjawCBqHJlY2VpcHRzkaZyY3B0LTI="}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',NULL,X'627974657300617320697420776173');
INSERT INTO "guardednodes_entries" VALUES(3,'9457a2af-9ec8-418b-ac07-de76a9094543','a','["done"]','irreversible','9457a2af-9ec8-418b-ac07-de76a9094543',NULL,'done',0,1,1,0,0,0,0,0,'','','2ccd1640cf9c 6476 237717 2','done','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b',NULL,1.79862829290810251241e+09,1798628292.91118,1.79862829290754413602e+09,1.79862829290754413602e+09,0.0,1.79862829490810251231e+09,0.0,5451756690482701205,'{"at":1798628292.908103,"event":"intent","status":"running","attempt":1,"key":"9457a2af-9ec8-418b-ac07-de76a9094543","task":"3be57a6e-04eb-61cf-14dd-6c2d8347dd06","checkpoint":"1f2043fe-850f-672c-8000-f50e58a8dc67","step":1}
{"at":1798628292.911180,"event":"succeeded","status":"done","attempt":1}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6D73677061636B0081A8726563656970747391A6726370742D33',NULL);
INSERT INTO "guardednodes_entries" VALUES(4,'8776da34-c5cc-4370-a58e-b59e902e361f','a','["redone"]','irreversible','8776da34-c5cc-4370-a58e-b59e902e361f',NULL,'done',0,1,1,0,0,1,0,0,'','','2ccd1640cf9c 6476 237717 3','redone','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b',NULL,1.79862829293725419044e+09,1.79862829295243740078e+09,1.79862829293668389325e+09,1.79862829293668389325e+09,0.0,1.79862829493725419043e+09,0.0,7095416425098971614,'{"at":1798628292.937254,"event":"intent","status":"running","attempt":1,"key":"8776da34-c5cc-4370-a58e-b59e902e361f","task":"0d6087c7-cc77-8837-f96b-c62ba42ac890","checkpoint":"1f2043fe-855e-615b-8000-be929baad55d","step":1}
{"at":1798628292.939429,"event":"succeeded","status":"done","attempt":1}
{"at":1798628292.952437,"event":"redo","status":"done","attempt":1,"by":"root@vm","reason":"asked for again"}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6D73677061636B0081A8726563656970747391A6726370742D34',NULL);
INSERT INTO "guardednodes_entries" VALUES(5,'6c6a5081-20ac-45ed-a2ed-4bee2eeec3e4','a','["refused"]','irreversible','6c6a5081-20ac-45ed-a2ed-4bee2eeec3e4',NULL,'failed',0,1,0,1,0,0,0,0,'','','2ccd1640cf9c 6476 237717 4','refused','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b','Refused',1.79862829297854804992e+09,1.7986282929813230038e+09,1.79862829297786903383e+09,1.79862829297786903383e+09,0.0,1.79862829497854804995e+09,0.0,5938415866580249793,'{"at":1798628292.978548,"event":"intent","status":"running","attempt":1,"key":"6c6a5081-20ac-45ed-a2ed-4bee2eeec3e4","task":"e2098c8c-83e4-e5da-b76f-144f79a896cf","checkpoint":"1f2043fe-85ba-601c-8000-c8ea6b2a8da5","step":1}
{"at":1798628292.981323,"event":"refused","status":"failed","attempt":1,"error":"Refused"}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',NULL,NULL);
INSERT INTO "guardednodes_entries" VALUES(6,'3111d8af-2755-461a-9174-87faf6aa8a4d','a','["denied"]','irreversible','3111d8af-2755-461a-9174-87faf6aa8a4d',NULL,'failed',0,1,1,0,1,0,0,0,'','','2ccd1640cf9c 6476 237717 5','denied','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b','ConnectionError',1.79862829301144695279e+09,1.7986282930292210579e+09,1.79862829301077675825e+09,1.79862829301077675825e+09,1.79862829301417255405e+09,1.79862829501144695287e+09,0.0,7729445317527905738,'{"at":1798628293.011447,"event":"intent","status":"running","attempt":1,"key":"3111d8af-2755-461a-9174-87faf6aa8a4d","task":"84d798d2-8a7c-e968-8b9e-5bae7a12a330","checkpoint":"1f2043fe-8611-68c3-8000-59634ae6718c","step":1}
{"at":1798628293.014264,"event":"lost","status":"in_doubt","attempt":1,"error":"ConnectionError"}
{"at":1798628293.029221,"event":"not_applied","status":"failed","attempt":1,"by":"root@vm","reason":"it is not at the far end"}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',NULL,NULL);
INSERT INTO "guardednodes_entries" VALUES(7,'5f42a5c4-6f62-45ea-a8f7-9f1bacc71606','a','["doubt"]','irreversible','5f42a5c4-6f62-45ea-a8f7-9f1bacc71606',NULL,'in_doubt',0,1,1,0,0,0,0,0,'','','2ccd1640cf9c 6476 237717 6','doubt','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b','ConnectionError',1.79862829305273342131e+09,1.79862829305553603167e+09,1.7986282930517134667e+09,1.7986282930517134667e+09,1.79862829305547595026e+09,1.79862829505273342134e+09,0.0,6494034697311800625,'{"at":1798628293.052733,"event":"intent","status":"running","attempt":1,"key":"5f42a5c4-6f62-45ea-a8f7-9f1bacc71606","task":"25344b29-1ca3-e9cc-b38b-76e49b0ff375","checkpoint":"1f2043fe-8676-6edd-8000-6e92ed8952f8","step":1}
{"at":1798628293.055536,"event":"lost","status":"in_doubt","attempt":1,"error":"ConnectionError"}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',NULL,NULL);
INSERT INTO "guardednodes_entries" VALUES(8,'d3881e66-d83a-4855-a846-a0e990e0312d','a','["settled"]','irreversible','d3881e66-d83a-4855-a846-a0e990e0312d',NULL,'done',0,1,1,0,0,0,0,0,'','','2ccd1640cf9c 6476 237717 7','settled','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b',NULL,1.79862829312112545965e+09,1.79862829316726112365e+09,1.79862829311971116064e+09,1.79862829311971116064e+09,1.79862829312446928023e+09,1.79862829512112545968e+09,0.0,9027136554005826859,'{"at":1798628293.121125,"event":"intent","status":"running","attempt":1,"key":"d3881e66-d83a-4855-a846-a0e990e0312d","task":"6d0f70b8-8701-4e59-d256-80f86de6e6e1","checkpoint":"1f2043fe-8715-6bdd-8000-4f505df55b50","step":1}
{"at":1798628293.124530,"event":"lost","status":"in_doubt","attempt":1,"error":"ConnectionError"}
{"at":1798628293.167261,"event":"applied","status":"done","attempt":1,"by":"root@vm","reason":"it is at the far end"}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6D73677061636B0081A8726563656970747391A762792068616E64',NULL);
INSERT INTO "guardednodes_entries" VALUES(9,'8eb050c9-e56a-4170-ad79-88d9372c1491','a','["killed"]','irreversible','8eb050c9-e56a-4170-ad79-88d9372c1491',NULL,'running',0,1,0,0,0,0,0,0,'','','2ccd1640cf9c 6476 237717 8','killed','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b',NULL,1.79862829319001603129e+09,1.79862829319001603129e+09,1.7986282931892769337e+09,1.7986282931892769337e+09,0.0,1.79862829519001603123e+09,0.0,8122489720642126022,'{"at":1798628293.190016,"event":"intent","status":"running","attempt":1,"key":"8eb050c9-e56a-4170-ad79-88d9372c1491","task":"2d882850-65e5-465f-aa42-b5726878bdd6","checkpoint":"1f2043fe-87c5-6d91-8000-ac9a48b43c6d","step":1}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',NULL,NULL);
INSERT INTO "guardednodes_entries" VALUES(10,'9b85af86-ea5d-4c31-ac2a-61fa53ac18cd','a','["undoing"]','reversible','9b85af86-ea5d-4c31-ac2a-61fa53ac18cd',NULL,'done',0,1,1,0,0,0,0,0,'rolling_back','135bbedfb3b34e86ba7a6fdab2b12e94','2ccd1640cf9c 6518 237862 0','undoing','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b',NULL,1.79862829328130483623e+09,1.79862829330371403694e+09,1.79862829327982473373e+09,1.79862829327982473373e+09,0.0,1.7986282952813048363e+09,0.0,7204998590041610258,'{"at":1798628293.281305,"event":"intent","status":"running","attempt":1,"key":"9b85af86-ea5d-4c31-ac2a-61fa53ac18cd","task":"1b2c131a-5cf2-7ec2-f4fa-b863858723be","checkpoint":"1f2043fe-88a2-6f66-8001-1819cac6f125","step":2}
{"at":1798628293.284355,"event":"succeeded","status":"done","attempt":1}
{"at":1798628293.303714,"event":"rolling_back","status":"done","attempt":1}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6D73677061636B0081A8726563656970747391A6726370742D38',X'627974657300617320697420776173');
INSERT INTO "guardednodes_entries" VALUES(11,'fdf0d5bc-ab8e-4d6d-9689-98df0dbea415','b','["undoing"]','reversible','fdf0d5bc-ab8e-4d6d-9689-98df0dbea415',NULL,'undoing',0,1,1,0,0,0,0,0,'rolling_back','135bbedfb3b34e86ba7a6fdab2b12e94','2ccd1640cf9c 6518 237862 1','undoing','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b',NULL,1.79862829329160070412e+09,1.79862829330494666097e+09,1.7986282932913696766e+09,1.7986282932913696766e+09,0.0,1.7986282952916007042e+09,0.0,8997303392434171768,'{"at":1798628293.291601,"event":"intent","status":"running","attempt":1,"key":"fdf0d5bc-ab8e-4d6d-9689-98df0dbea415","task":"c52042bf-9fc4-88fb-e51e-e4d0d5670569","checkpoint":"1f2043fe-88c5-6fce-8002-dd8f564bbe3a","step":3}
{"at":1798628293.293115,"event":"succeeded","status":"done","attempt":1}
{"at":1798628293.303714,"event":"rolling_back","status":"done","attempt":1}
{"at":1798628293.304947,"event":"undo","status":"undoing","attempt":1}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6D73677061636B0081A8726563656970747391A6726370742D39',X'627974657300617320697420776173');
INSERT INTO "guardednodes_entries" VALUES(12,'1aff301f-a358-4299-af33-3bedb81220f8','c','["undoing"]','reversible','1aff301f-a358-4299-af33-3bedb81220f8',NULL,'failed',0,1,0,1,0,0,0,0,'rolling_back','135bbedfb3b34e86ba7a6fdab2b12e94','2ccd1640cf9c 6518 237862 2','undoing','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b','Refused',1.79862829329772782325e+09,1.79862829330371403694e+09,1.79862829329751825338e+09,1.79862829329751825338e+09,0.0,1.79862829529772782328e+09,0.0,6682035247118396494,'{"at":1798628293.297728,"event":"intent","status":"running","attempt":1,"key":"1aff301f-a358-4299-af33-3bedb81220f8","task":"298a819b-e24d-42c3-df92-cdad7c772e14","checkpoint":"1f2043fe-88d7-68b4-8003-aa1886b3f072","step":4}
{"at":1798628293.298956,"event":"refused","status":"failed","attempt":1,"error":"Refused"}
{"at":1798628293.303714,"event":"rolling_back","status":"failed","attempt":1}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',NULL,X'627974657300617320697420776173');
INSERT INTO "guardednodes_entries" VALUES(13,'026edc23-d6a7-4c72-8de9-8b0630362ddc','b:undo','["undoing"]','undo','026edc23-d6a7-4c72-8de9-8b0630362ddc','fdf0d5bc-ab8e-4d6d-9689-98df0dbea415','running',0,1,0,0,0,0,0,0,'','','2ccd1640cf9c 6518 237862 3','undoing',NULL,NULL,1.79862829330562758447e+09,1.79862829330562758447e+09,1.79862829330551838875e+09,1.79862829330551838875e+09,0.0,1.79862829530562758442e+09,0.0,7193731582471939657,'{"at":1798628293.305628,"event":"intent","status":"running","attempt":1,"key":"026edc23-d6a7-4c72-8de9-8b0630362ddc","task":"a2bde9cb-c932-cf92-b615-1d871ed06cbd","checkpoint":"1f2043fe-88e6-61cc-8004-28e50f7ec3e2","step":5}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',NULL,NULL);
INSERT INTO "guardednodes_entries" VALUES(14,'21917e97-cd65-43d5-90ab-6b84504e7781','a','["staged"]','reversible','21917e97-cd65-43d5-90ab-6b84504e7781',NULL,'done',0,1,1,0,0,0,0,0,'committing','','2ccd1640cf9c 6523 237874 0','staged','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b',NULL,1.79862829338321709637e+09,1.79862829339926743503e+09,1798628293.38186,1798628293.38186,0.0,1.79862829538321709627e+09,0.0,8317579141310012902,'{"at":1798628293.383217,"event":"intent","status":"running","attempt":1,"key":"21917e97-cd65-43d5-90ab-6b84504e7781","task":"14585928-1a36-0e06-0d37-9c683d64780b","checkpoint":"1f2043fe-899f-604c-8001-b01d4782303b","step":2}
{"at":1798628293.385604,"event":"succeeded","status":"done","attempt":1}
{"at":1798628293.399267,"event":"committing","status":"done","attempt":1}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6D73677061636B0081A8726563656970747391A7726370742D3131',X'627974657300617320697420776173');
INSERT INTO "guardednodes_entries" VALUES(15,'2479f69b-139d-41db-bd40-d8e62cd4bcbd','b','["staged"]','isolated','2479f69b-139d-41db-bd40-d8e62cd4bcbd',NULL,'done',0,1,1,0,0,0,0,0,'committing','','2ccd1640cf9c 6523 237874 1','staged','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b',NULL,1.79862829339244341851e+09,1.79862829339926743503e+09,1.79862829339225578301e+09,1.79862829339225578301e+09,0.0,1.79862829539244341845e+09,0.0,8231344401114499421,'{"at":1798628293.392443,"event":"intent","status":"running","attempt":1,"key":"2479f69b-139d-41db-bd40-d8e62cd4bcbd","task":"813118a0-d158-df38-9a62-702eb9d0a2e1","checkpoint":"1f2043fe-89bb-6cef-8002-6c2070fd53ad","step":3}
{"at":1798628293.394113,"event":"succeeded","status":"done","attempt":1}
{"at":1798628293.399267,"event":"committing","status":"done","attempt":1}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6D73677061636B0081A8726563656970747391A7726370742D3132',NULL);
INSERT INTO "guardednodes_entries" VALUES(16,'f6912153-bc48-4fa4-ad37-11c18379e907','c','["staged"]','irreversible','f6912153-bc48-4fa4-ad37-11c18379e907',NULL,'none',0,0,0,0,0,0,0,0,'committing','',NULL,'staged',NULL,NULL,1.79862829339926743503e+09,1.79862829339926743503e+09,0.0,0.0,0.0,0.0,0.0,9200787195794105080,'{"at":1798628293.399267,"event":"committing","status":"none","attempt":0}
',NULL,NULL,NULL);
INSERT INTO "guardednodes_entries" VALUES(17,'8cff98fb-dbba-4574-b4d0-37c87bf64775','b:promote','["staged"]','promote','8cff98fb-dbba-4574-b4d0-37c87bf64775','2479f69b-139d-41db-bd40-d8e62cd4bcbd','running',0,1,0,0,0,0,0,0,'','','2ccd1640cf9c 6523 237874 2','staged',NULL,NULL,1.79862829340110254284e+09,1.79862829340110254284e+09,1.79862829340101480486e+09,1.79862829340101480486e+09,0.0,1.79862829540110254287e+09,0.0,6475992086780499192,'{"at":1798628293.401103,"event":"intent","status":"running","attempt":1,"key":"8cff98fb-dbba-4574-b4d0-37c87bf64775","task":"f31126e1-0b3d-e22c-fd78-47bff1533707","checkpoint":"1f2043fe-89ce-69e9-8003-4f4b68303b41","step":4}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',NULL,NULL);
INSERT INTO "guardednodes_entries" VALUES(18,'d328adfd-6192-4810-b8af-231b174127b3','a','["mirrored"]','reversible','d328adfd-6192-4810-b8af-231b174127b3',NULL,'undone',0,1,1,1,0,0,0,0,'mirrored','','2ccd1640cf9c 6528 237883 0','mirrored','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b',NULL,1.79862829347849297522e+09,1.79862829356305408473e+09,1.79862829347725796703e+09,1.79862829347725796703e+09,0.0,1.79862829547849297526e+09,0.0,5654732475703025775,'{"at":1798628293.478493,"event":"intent","status":"running","attempt":1,"key":"d328adfd-6192-4810-b8af-231b174127b3","task":"1a995bf1-4bb0-11cd-7017-618a3085c38b","checkpoint":"1f2043fe-8a89-6749-8001-ce7b9f1030bf","step":2}
{"at":1798628293.481112,"event":"succeeded","status":"done","attempt":1}
{"at":1798628293.501813,"event":"committed","status":"done","attempt":1}
{"at":1798628293.536008,"event":"mirroring","status":"done","attempt":1}
{"at":1798628293.556315,"event":"undo","status":"undoing","attempt":1}
{"at":1798628293.558631,"event":"undone","status":"undone","attempt":1}
{"at":1798628293.563054,"event":"mirrored","status":"undone","attempt":1}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6D73677061636B0081A8726563656970747391A7726370742D3133',X'627974657300617320697420776173');
INSERT INTO "guardednodes_entries" VALUES(19,'86178d2f-c10b-48eb-90f3-90b845803537','b','["mirrored"]','reversible','86178d2f-c10b-48eb-90f3-90b845803537',NULL,'undone',0,1,1,1,0,0,0,0,'mirrored','','2ccd1640cf9c 6528 237883 1','mirrored','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b',NULL,1798628293.48752,1.79862829356305408473e+09,1.79862829348730349533e+09,1.79862829348730349533e+09,0.0,1798628295.48752,0.0,7118703934784036679,'{"at":1798628293.487520,"event":"intent","status":"running","attempt":1,"key":"86178d2f-c10b-48eb-90f3-90b845803537","task":"3b47ce99-f630-f449-6243-8f581d7e0674","checkpoint":"1f2043fe-8aa4-6803-8002-f1e97981d6e0","step":3}
{"at":1798628293.489278,"event":"succeeded","status":"done","attempt":1}
{"at":1798628293.501813,"event":"committed","status":"done","attempt":1}
{"at":1798628293.536008,"event":"mirroring","status":"done","attempt":1}
{"at":1798628293.549777,"event":"undo","status":"undoing","attempt":1}
{"at":1798628293.552085,"event":"undone","status":"undone","attempt":1}
{"at":1798628293.563054,"event":"mirrored","status":"undone","attempt":1}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6D73677061636B0081A8726563656970747391A7726370742D3134',X'627974657300617320697420776173');
INSERT INTO "guardednodes_entries" VALUES(20,'ddd2266b-6699-4e32-99b4-42d3b4a02755','c','["mirrored"]','reversible','ddd2266b-6699-4e32-99b4-42d3b4a02755',NULL,'undone',0,1,1,1,0,0,0,0,'mirrored','','2ccd1640cf9c 6528 237883 2','mirrored','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b',NULL,1.79862829349475026132e+09,1.79862829356305408473e+09,1.79862829349450397495e+09,1.79862829349450397495e+09,0.0,1.79862829549475026135e+09,0.0,4994729592855887550,'{"at":1798628293.494750,"event":"intent","status":"running","attempt":1,"key":"ddd2266b-6699-4e32-99b4-42d3b4a02755","task":"512a4863-5073-913e-d9d7-73bcbbdc2481","checkpoint":"1f2043fe-8ab7-600f-8003-d08ec34574c8","step":4}
{"at":1798628293.496298,"event":"succeeded","status":"done","attempt":1}
{"at":1798628293.501813,"event":"committed","status":"done","attempt":1}
{"at":1798628293.536008,"event":"mirroring","status":"done","attempt":1}
{"at":1798628293.542811,"event":"undo","status":"undoing","attempt":1}
{"at":1798628293.545673,"event":"undone","status":"undone","attempt":1}
{"at":1798628293.563054,"event":"mirrored","status":"undone","attempt":1}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6D73677061636B0081A8726563656970747391A7726370742D3135',X'627974657300617320697420776173');
INSERT INTO "guardednodes_entries" VALUES(21,'c206e327-854a-4c7a-a577-62ee5b7a155a','c:undo','["mirrored"]','undo','c206e327-854a-4c7a-a577-62ee5b7a155a','ddd2266b-6699-4e32-99b4-42d3b4a02755','done',0,1,1,0,0,0,0,0,'','','2ccd1640cf9c 6528 237883 3','mirrored',NULL,NULL,1.79862829354393386838e+09,1.79862829354527139665e+09,1.79862829354344367976e+09,1.79862829354344367976e+09,0.0,1.79862829554393386841e+09,0.0,6480766586797170258,'{"at":1798628293.543934,"event":"intent","status":"running","attempt":1,"key":"c206e327-854a-4c7a-a577-62ee5b7a155a","task":"1c5f4ad4-a728-1333-b567-0371bdd51a61","checkpoint":"1f2043fe-8b2e-697c-8001-11dea41b98c9","step":2}
{"at":1798628293.545271,"event":"succeeded","status":"done","attempt":1}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6E756C6C00',NULL);
INSERT INTO "guardednodes_entries" VALUES(22,'541536cc-8ee1-4986-8f5e-fd17399aeee9','b:undo','["mirrored"]','undo','541536cc-8ee1-4986-8f5e-fd17399aeee9','86178d2f-c10b-48eb-90f3-90b845803537','done',0,1,1,0,0,0,0,0,'','','2ccd1640cf9c 6528 237883 4','mirrored',NULL,NULL,1.79862829355030632021e+09,1.7986282935516982079e+09,1.79862829355023789404e+09,1.79862829355023789404e+09,0.0,1.79862829555030632015e+09,0.0,6883574339868952033,'{"at":1798628293.550306,"event":"intent","status":"running","attempt":1,"key":"541536cc-8ee1-4986-8f5e-fd17399aeee9","task":"ee90a41b-5a0e-46ed-cffe-ad8fc80f7f3e","checkpoint":"1f2043fe-8b40-6710-8002-6e765c5ef369","step":3}
{"at":1798628293.551698,"event":"succeeded","status":"done","attempt":1}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6E756C6C00',NULL);
INSERT INTO "guardednodes_entries" VALUES(23,'da50d1fd-2f03-4fa2-81da-15200df5bbb9','a:undo','["mirrored"]','undo','da50d1fd-2f03-4fa2-81da-15200df5bbb9','d328adfd-6192-4810-b8af-231b174127b3','done',0,1,1,0,0,0,0,0,'','','2ccd1640cf9c 6528 237883 5','mirrored',NULL,NULL,1798628293.55684,1.79862829355829477312e+09,1.79862829355677127833e+09,1.79862829355677127833e+09,0.0,1798628295.55684,0.0,7067113067997647729,'{"at":1798628293.556840,"event":"intent","status":"running","attempt":1,"key":"da50d1fd-2f03-4fa2-81da-15200df5bbb9","task":"75058e50-ebdc-32c9-57bd-a7b2d130a779","checkpoint":"1f2043fe-8b50-6399-8003-2f7983fa7c50","step":4}
{"at":1798628293.558295,"event":"succeeded","status":"done","attempt":1}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6E756C6C00',NULL);
INSERT INTO "guardednodes_entries" VALUES(24,'f876289c-2c02-4514-8c9c-08d00e5f3984','a','["tried often"]','irreversible','c60938d2-5d67-4e23-a08c-2a11657bbd17',NULL,'failed',44,45,0,1,0,0,0,0,'','','2ccd1640cf9c 6528 237883 50','tried often','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b','Refused',1.79862829359003257752e+09,1.79862829476389622686e+09,1.79862829476181960109e+09,1.79862829476181960109e+09,0.0,1.7986282967621746063e+09,0.0,8533228555672132528,'{"at":1798628293.590033,"event":"intent","status":"running","attempt":1,"key":"f876289c-2c02-4514-8c9c-08d00e5f3984","task":"f271b15d-37f0-d57f-15c6-16b9d1730b64","checkpoint":"1f2043fe-8b98-6390-8000-ba2f30c15f2d","step":1}
{"at":1798628293.592215,"event":"refused","status":"failed","attempt":1,"error":"Refused"}
{"at":1798628293.620472,"event":"intent","status":"running","attempt":2,"key":"20187562-5dc5-4aef-af4b-f1ba77a88993","task":"58d98135-585f-ca83-975f-497e6755663d","checkpoint":"1f2043fe-8be3-6528-8002-11644c2e5ac9","step":3}
{"at":1798628293.622883,"event":"refused","status":"failed","attempt":2,"error":"Refused"}
{"at":1798628293.656264,"event":"intent","status":"running","attempt":3,"key":"0a3027da-48fb-4055-a46e-2c8f6646d63d","task":"b7cb62b3-545a-27fd-141b-45bcefd29d4e","checkpoint":"1f2043fe-8c2b-6144-8004-a5cbefb18262","step":5}
{"at":1798628293.661546,"event":"refused","status":"failed","attempt":3,"error":"Refused"}
{"at":1798628293.696635,"event":"intent","status":"running","attempt":4,"key":"283b471a-581d-4a3d-b76c-e756283ca0b2","task":"afb1aae1-1c92-a74c-0311-611828cb7594","checkpoint":"1f2043fe-8c9b-694d-8006-3ec4f1dd611c","step":7}
{"at":1798628293.699003,"event":"refused","status":"failed","attempt":4,"error":"Refused"}
{"at":1798628293.724966,"event":"intent","status":"running","attempt":5,"key":"e5b1d4d4-599a-459a-b4d8-c14bd4b0526f","task":"38835f96-ef40-c084-3f27-6d41cfb2fa24","checkpoint":"1f2043fe-8ce0-645e-8008-2be882f9e017","step":9}
{"at":1798628293.727944,"event":"refused","status":"failed","attempt":5,"error":"Refused"}
{"at":1798628293.749955,"event":"intent","status":"running","attempt":6,"key":"4eff0e60-3105-47b2-ba96-11aba5afbd06","task":"45c5a793-02f1-5439-9265-04afd261967d","checkpoint":"1f2043fe-8d22-6be0-800a-41797e84268b","step":11}
{"at":1798628293.751719,"event":"refused","status":"failed","attempt":6,"error":"Refused"}
{"at":1798628293.775612,"event":"intent","status":"running","attempt":7,"key":"422b5f41-cff3-46dc-bdde-e5f68cee0dc0","task":"edaf1408-910f-8fc9-59ce-14e31363c07f","checkpoint":"1f2043fe-8d60-6aac-800c-fa35c1d0de2e","step":13}
{"at":1798628293.777360,"event":"refused","status":"failed","attempt":7,"error":"Refused"}
{"at":1798628293.799253,"event":"intent","status":"running","attempt":8,"key":"e9e99873-271c-44e9-be6f-e968fa476a82","task":"09b7bb64-3ac3-0822-4000-30eb80299920","checkpoint":"1f2043fe-8d9a-680a-800e-b26e66a82a6a","step":15}
{"at":1798628293.800985,"event":"refused","status":"failed","attempt":8,"error":"Refused"}
{"at":1798628293.828726,"event":"intent","status":"running","attempt":9,"key":"33fd0055-b5d2-4c70-a424-58adc888f662","task":"d86aba58-e5d7-266d-0a21-9ab7ec6fe597","checkpoint":"1f2043fe-8de1-603a-8010-b3cc2c57fdd8","step":17}
{"at":1798628293.830790,"event":"refused","status":"failed","attempt":9,"error":"Refused"}
{"at":1798628293.854818,"event":"intent","status":"running","attempt":10,"key":"3016af7e-2d83-43e3-a7b5-4c17791b2529","task":"7a16cea6-8e3b-03d8-0299-9d3d70e1f3ae","checkpoint":"1f2043fe-8e1c-645a-8012-58e438674b2f","step":19}
{"at":1798628293.856905,"event":"refused","status":"failed","attempt":10,"error":"Refused"}
{"at":1798628293.885513,"event":"intent","status":"running","attempt":11,"key":"728b63e3-adaf-40d6-8025-161d9c0a55f1","task":"f2c2f2d8-f0ce-50c1-c205-c876721fe56f","checkpoint":"1f2043fe-8e67-6a32-8014-dfd836db0523","step":21}
{"at":1798628293.887753,"event":"refused","status":"failed","attempt":11,"error":"Refused"}
{"at":1798628293.911943,"event":"intent","status":"running","attempt":12,"key":"78c346dc-5933-4104-b212-042f3b3f6c22","task":"cbc645ac-8315-7a62-1a54-59ace8bf1674","checkpoint":"1f2043fe-8eab-6fc5-8016-95e21a14bf04","step":23}
{"at":1798628293.913819,"event":"refused","status":"failed","attempt":12,"error":"Refused"}
{"at":1798628293.937664,"event":"intent","status":"running","attempt":13,"key":"0dec796c-97c2-4e65-b3bd-64fce5100930","task":"035a4ba4-5900-dc7a-3775-0664b0d12907","checkpoint":"1f2043fe-8eec-6623-8018-82e3a7e04016","step":25}
{"at":1798628293.939617,"event":"refused","status":"failed","attempt":13,"error":"Refused"}
{"at":1798628293.966753,"event":"intent","status":"running","attempt":14,"key":"c8ef9b72-308e-4458-aa4d-c8ae30edc42b","task":"478974eb-1a99-8fe8-8bd4-01f5dd383f63","checkpoint":"1f2043fe-8f2c-6fd5-801a-cc4989adb173","step":27}
{"at":1798628293.968893,"event":"refused","status":"failed","attempt":14,"error":"Refused"}
{"at":1798628293.994619,"event":"intent","status":"running","attempt":15,"key":"a8b04e62-938a-4205-a20b-0177697cefe3","task":"8c290a5a-b878-0dcd-b866-cff02d81386e","checkpoint":"1f2043fe-8f75-67d6-801c-74ed113ebd3e","step":29}
{"at":1798628293.996522,"event":"refused","status":"failed","attempt":15,"error":"Refused"}
{"at":1798628294.019073,"event":"intent","status":"running","attempt":16,"key":"bf705f2f-b4fd-4469-9e5c-bb3426ce1a63","task":"b2340327-d1e3-9c9b-471c-9be3d20ea2fa","checkpoint":"1f2043fe-8fb1-6ea6-801e-7389ecc7f79e","step":31}
{"at":1798628294.021750,"event":"refused","status":"failed","attempt":16,"error":"Refused"}
{"at":1798628294.045345,"event":"intent","status":"running","attempt":17,"key":"e0bf5105-9890-46ae-9345-cb66267dc9da","task":"7449a581-72a2-68f6-cd05-4de5798d6179","checkpoint":"1f2043fe-8ff1-6151-8020-e1c6d4cb03e4","step":33}
{"at":1798628294.047285,"event":"refused","status":"failed","attempt":17,"error":"Refused"}
{"at":1798628294.071187,"event":"intent","status":"running","attempt":18,"key":"b3bc6b74-6c65-499e-93df-0e066d230221","task":"33091c73-fdf4-de72-1345-0193b234583e","checkpoint":"1f2043fe-902f-6a36-8022-62a785af3dca","step":35}
{"at":1798628294.073169,"event":"refused","status":"failed","attempt":18,"error":"Refused"}
{"at":1798628294.096862,"event":"intent","status":"running","attempt":19,"key":"d5d6e393-30d4-4d95-a28a-862b04af7c5c","task":"85de1414-9d89-97a1-a8b0-5ca0981cae60","checkpoint":"1f2043fe-906f-6b84-8024-f903ef6d2a38","step":37}
{"at":1798628294.098979,"event":"refused","status":"failed","attempt":19,"error":"Refused"}
{"at":1798628294.122088,"event":"intent","status":"running","attempt":20,"key":"b8693420-488c-43b3-8fee-714a05174630","task":"b88303a7-b18f-764d-1d27-86aa87a62566","checkpoint":"1f2043fe-90ac-6a7f-8026-3c16237e2a9a","step":39}
{"at":1798628294.124300,"event":"refused","status":"failed","attempt":20,"error":"Refused"}
{"at":1798628294.149317,"event":"intent","status":"running","attempt":21,"key":"afbcb0b4-75b4-49df-8cd0-c1440e39c273","task":"e453d899-987f-7099-01a8-03ac01503f0a","checkpoint":"1f2043fe-90ef-62dd-8028-f034b781bd31","step":41}
{"at":1798628294.151719,"event":"refused","status":"failed","attempt":21,"error":"Refused"}
{"at":1798628294.175372,"event":"intent","status":"running","attempt":22,"key":"5fb587be-e654-4745-9f57-1f193fbd9a07","task":"d422870b-fe58-8d71-22df-90f8f892c64a","checkpoint":"1f2043fe-912f-660d-802a-5e662bb15a3d","step":43}
{"at":1798628294.177673,"event":"refused","status":"failed","attempt":22,"error":"Refused"}
{"at":1798628294.203929,"event":"intent","status":"running","attempt":23,"key":"a7b0f041-0c63-4ea1-bb16-ec451d82fbf3","task":"c33003f6-d8f6-cc1c-0bf6-93765407536d","checkpoint":"1f2043fe-9172-6678-802c-e7f21ad01cfa","step":45}
{"at":1798628294.206141,"event":"refused","status":"failed","attempt":23,"error":"Refused"}
{"at":1798628294.235701,"event":"intent","status":"running","attempt":24,"key":"a94a8463-9315-4a97-8553-6a9bc3843769","task":"e2d55c35-b96e-3870-d50c-ae82be3b8315","checkpoint":"1f2043fe-91c1-69c6-802e-0d57dbad9f7e","step":47}
{"at":1798628294.237816,"event":"refused","status":"failed","attempt":24,"error":"Refused"}
{"at":1798628294.263146,"event":"intent","status":"running","attempt":25,"key":"6be4ebff-ecb2-4456-aea4-3f698237fcab","task":"7a01a52a-7cf3-2204-8e2e-036e518f468e","checkpoint":"1f2043fe-9203-6876-8030-fb57eff18d92","step":49}
{"at":1798628294.265860,"event":"refused","status":"failed","attempt":25,"error":"Refused"}
{"at":1798628294.295695,"event":"intent","status":"running","attempt":26,"key":"8ce7451b-437d-446e-99aa-7ca0fefca69c","task":"03a1e5b8-efd0-c73a-070a-5fca836ee45d","checkpoint":"1f2043fe-9252-62c2-8032-6da12b348650","step":51}
{"at":1798628294.298281,"event":"refused","status":"failed","attempt":26,"error":"Refused"}
{"at":1798628294.324130,"event":"intent","status":"running","attempt":27,"key":"85795c77-dd82-4c0d-82c7-6b851b508f94","task":"395c6004-9ccf-a9d6-bcaa-8cccadc794ff","checkpoint":"1f2043fe-9297-6b67-8034-27d44b4be80d","step":53}
{"at":1798628294.326869,"event":"refused","status":"failed","attempt":27,"error":"Refused"}
{"at":1798628294.353396,"event":"intent","status":"running","attempt":28,"key":"272fe7b8-3d6b-4f91-944c-2dd96e1f2998","task":"19c51214-a9a1-60d0-bf86-c2f499f0b571","checkpoint":"1f2043fe-92e1-621c-8036-06bd37cf8241","step":55}
{"at":1798628294.355365,"event":"refused","status":"failed","attempt":28,"error":"Refused"}
{"at":1798628294.379886,"event":"intent","status":"running","attempt":29,"key":"88156f7b-d1d3-4bc8-b28e-03b18ab801ae","task":"81332510-3657-e172-205c-6e291901780e","checkpoint":"1f2043fe-9323-6a6c-8038-27d24fd00906","step":57}
{"at":1798628294.381723,"event":"refused","status":"failed","attempt":29,"error":"Refused"}
{"at":1798628294.401925,"event":"intent","status":"running","attempt":30,"key":"cba8b76c-f579-47d4-b791-3cdade4cb82c","task":"df08701d-d157-3224-4a02-fbc64d765d23","checkpoint":"1f2043fe-935c-619a-803a-241b9d8babae","step":59}
{"at":1798628294.404348,"event":"refused","status":"failed","attempt":30,"error":"Refused"}
{"at":1798628294.424587,"event":"intent","status":"running","attempt":31,"key":"945bf943-c437-4a6a-8098-e3c64523bae6","task":"5acfd0ec-dd4d-d694-a06c-ae14ab092f6e","checkpoint":"1f2043fe-9396-642c-803c-5ef13742c467","step":61}
{"at":1798628294.426530,"event":"refused","status":"failed","attempt":31,"error":"Refused"}
{"at":1798628294.448029,"event":"intent","status":"running","attempt":32,"key":"89c4fc1f-03c0-4ba0-ae1f-8712ce4b46fd","task":"df5fc097-b668-377e-00ce-5aaf45b758e8","checkpoint":"1f2043fe-93ca-6f4e-803e-8dcee794b27f","step":63}
{"at":1798628294.449879,"event":"refused","status":"failed","attempt":32,"error":"Refused"}
{"at":1798628294.471838,"event":"intent","status":"running","attempt":33,"key":"217962b8-f1c7-4ab0-9274-3ca91ed673c8","task":"b68453a0-758f-7708-7f95-307161b62acf","checkpoint":"1f2043fe-9405-6ebb-8040-df2778a7d8c7","step":65}
{"at":1798628294.473357,"event":"refused","status":"failed","attempt":33,"error":"Refused"}
{"at":1798628294.492958,"event":"intent","status":"running","attempt":34,"key":"8d93750a-5aaf-4395-8442-5de139cbf140","task":"981b823e-5631-567b-c281-85ba3214d53f","checkpoint":"1f2043fe-9439-69cb-8042-2d77fbe4faac","step":67}
{"at":1798628294.495407,"event":"refused","status":"failed","attempt":34,"error":"Refused"}
{"at":1798628294.519326,"event":"intent","status":"running","attempt":35,"key":"b27c9dc5-f5d4-4b13-b73e-810a7fe87968","task":"c764e575-aa7d-f618-4ec1-53d619e1ec78","checkpoint":"1f2043fe-9478-6f9f-8044-5d69a13f4bbd","step":69}
{"at":1798628294.521317,"event":"refused","status":"failed","attempt":35,"error":"Refused"}
{"at":1798628294.541520,"event":"intent","status":"running","attempt":36,"key":"aafd8b1d-78c7-4e4c-8cdc-991ac500bd83","task":"a0f933ac-5c35-b5c4-2626-1ce624b5f833","checkpoint":"1f2043fe-94af-67a5-8046-5a1c96cd25d0","step":71}
{"at":1798628294.543184,"event":"refused","status":"failed","attempt":36,"error":"Refused"}
{"at":1798628294.563454,"event":"intent","status":"running","attempt":37,"key":"5ee05e57-9ae3-4045-ae43-93e64bdb013b","task":"4bdf4d48-c1b5-d3ab-8f66-292c1ae44447","checkpoint":"1f2043fe-94e6-66d3-8048-ecda717d5df4","step":73}
{"at":1798628294.565350,"event":"refused","status":"failed","attempt":37,"error":"Refused"}
{"at":1798628294.587411,"event":"intent","status":"running","attempt":38,"key":"2da24975-e568-41e4-968d-3b9beb955498","task":"5a8156d2-a120-f930-16c2-680c1eb441f3","checkpoint":"1f2043fe-951e-68f5-804a-ed4df2ac9ae3","step":75}
{"at":1798628294.590336,"event":"refused","status":"failed","attempt":38,"error":"Refused"}
{"at":1798628294.614985,"event":"intent","status":"running","attempt":39,"key":"5ee46fbc-f8ed-409d-9d51-3189497ba8a9","task":"54587ab1-5509-8930-fe32-8a6b5647923c","checkpoint":"1f2043fe-9561-6412-804c-fa00738db7ac","step":77}
{"at":1798628294.617082,"event":"refused","status":"failed","attempt":39,"error":"Refused"}
{"at":1798628294.646755,"event":"intent","status":"running","attempt":40,"key":"4f6e9b49-fa11-4b75-a6be-3d6124a7c4d7","task":"90fe1e9c-7aee-c3d2-32a6-739c7ff1c467","checkpoint":"1f2043fe-95b0-694c-804e-4e2b8d6c7aea","step":79}
{"at":1798628294.648739,"event":"refused","status":"failed","attempt":40,"error":"Refused"}
{"at":1798628294.670950,"event":"intent","status":"running","attempt":41,"key":"f26165d3-7fec-4dde-8c64-d93645f8fe9d","task":"8eb3824b-e442-821c-3945-de03a0e34477","checkpoint":"1f2043fe-95ec-65b7-8050-f4d1b4880b83","step":81}
{"at":1798628294.672932,"event":"refused","status":"failed","attempt":41,"error":"Refused"}
{"at":1798628294.693805,"event":"intent","status":"running","attempt":42,"key":"9e81abe8-0fac-45ab-ad28-0b955ff5dd2e","task":"ed494c64-a897-a9db-b9e3-0a9b70a44e33","checkpoint":"1f2043fe-9624-674c-8052-52096168bbf2","step":83}
{"at":1798628294.695434,"event":"refused","status":"failed","attempt":42,"error":"Refused"}
{"at":1798628294.717241,"event":"intent","status":"running","attempt":43,"key":"cac5bec6-fc05-49e6-9bdf-2ded116ed492","task":"ccdac5ae-ff76-c81a-7697-fd5a7ea75f2e","checkpoint":"1f2043fe-965b-61f0-8054-a09f817d702a","step":85}
{"at":1798628294.718939,"event":"refused","status":"failed","attempt":43,"error":"Refused"}
{"at":1798628294.739812,"event":"intent","status":"running","attempt":44,"key":"96725137-6a02-42c8-9c0b-f3a1f48f760c","task":"c724c04f-4d7d-75ea-1512-3c579be21bc0","checkpoint":"1f2043fe-9693-6b64-8056-5e94bb64ce7d","step":87}
{"at":1798628294.741472,"event":"refused","status":"failed","attempt":44,"error":"Refused"}
{"at":1798628294.762175,"event":"intent","status":"running","attempt":45,"key":"c60938d2-5d67-4e23-a08c-2a11657bbd17","task":"7ca0095c-3bb4-cfde-54c7-5fc6d9cf23e5","checkpoint":"1f2043fe-96c9-6d89-8058-7bd70949b535","step":89}
{"at":1798628294.763896,"event":"refused","status":"failed","attempt":45,"error":"Refused"}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',NULL,NULL);
INSERT INTO "guardednodes_entries" VALUES(25,'c8bc0c64-5e1c-4471-8124-be53b8fca67d','pay','["t","turn-1","e160b6e20a1e39b4641177ff1630d48726f6ac8d81843aace0734e578e8f7030"]','tool','c8bc0c64-5e1c-4471-8124-be53b8fca67d',NULL,'in_doubt',0,1,1,0,0,0,0,0,'','','2ccd1640cf9c 6528 237883 51','t','e160b6e20a1e39b4641177ff1630d48726f6ac8d81843aace0734e578e8f7030','ConnectionError',1.79862829480188083641e+09,1.79862829480319190021e+09,1.79862829480153059956e+09,1.79862829480153059956e+09,1.79862829480316162105e+09,1.79862829680188083649e+09,0.0,7626123694947741091,'{"at":1798628294.801881,"event":"intent","status":"running","attempt":1,"key":"c8bc0c64-5e1c-4471-8124-be53b8fca67d","task":"5c1f8f46-c9c1-6c3c-636f-10b9a16c481d","checkpoint":"1f2043fe-971f-6160-8000-9fe15d08c51b","step":1}
{"at":1798628294.803192,"event":"lost","status":"in_doubt","attempt":1,"error":"ConnectionError"}
',X'6D73677061636B0082A2746FA353616DA563656E7473CD01F4',NULL,NULL);
CREATE TABLE guardednodes_format (version INTEGER NOT NULL);
INSERT INTO "guardednodes_format" VALUES(1);
CREATE TABLE guardednodes_marks (id TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "guardednodes_marks" VALUES('00a4ffa0-d0bc-4eb4-93f1-15e525bf4e96','d3881e66-d83a-4855-a846-a0e990e0312d');
INSERT INTO "guardednodes_marks" VALUES('2214511a-0952-4933-b6d4-70b35b41fafd','fdf0d5bc-ab8e-4d6d-9689-98df0dbea415');
INSERT INTO "guardednodes_marks" VALUES('339bc64e-f58b-437a-b336-e8b0344c0537','9457a2af-9ec8-418b-ac07-de76a9094543');
INSERT INTO "guardednodes_marks" VALUES('4f449fb4-59d3-4131-9ba8-ed21853585dd','8eb050c9-e56a-4170-ad79-88d9372c1491');
INSERT INTO "guardednodes_marks" VALUES('6f155dff-84ae-40fb-a294-c1c1dcbd2358','d328adfd-6192-4810-b8af-231b174127b3');
INSERT INTO "guardednodes_marks" VALUES('833d1ebf-cd09-48de-9e69-cca919bf9f15','9b85af86-ea5d-4c31-ac2a-61fa53ac18cd');
INSERT INTO "guardednodes_marks" VALUES('8b153fd4-bb98-4ced-9614-a4eb7135e603','5b65c445-a041-4045-b996-d5cb9739c1c8');
INSERT INTO "guardednodes_marks" VALUES('94f4a6a8-74dd-4dca-99c5-ef005ec91bbc','2479f69b-139d-41db-bd40-d8e62cd4bcbd');
INSERT INTO "guardednodes_marks" VALUES('974958f3-fe1f-4d4c-88e3-a4907271b19f','21917e97-cd65-43d5-90ab-6b84504e7781');
INSERT INTO "guardednodes_marks" VALUES('9b6cbfa2-2051-4007-9da0-39c6f86c3390','86178d2f-c10b-48eb-90f3-90b845803537');
INSERT INTO "guardednodes_marks" VALUES('a53d39b8-a281-41c0-b912-b2008672a927','8776da34-c5cc-4370-a58e-b59e902e361f');
INSERT INTO "guardednodes_marks" VALUES('b83c35e2-07da-4b6c-954f-1908231380a0','["turn-1", "turn-1", null]');
INSERT INTO "guardednodes_marks" VALUES('bafbbbcd-4b97-4c84-af18-fbdab4e72e70','c60938d2-5d67-4e23-a08c-2a11657bbd17');
INSERT INTO "guardednodes_marks" VALUES('c3062edc-0dd5-4600-a505-3d0f3bb52885','3111d8af-2755-461a-9174-87faf6aa8a4d');
INSERT INTO "guardednodes_marks" VALUES('c83baeae-ee93-4a62-858a-267054106e9e','5f42a5c4-6f62-45ea-a8f7-9f1bacc71606');
INSERT INTO "guardednodes_marks" VALUES('cfaf652f-49d3-4fa8-8fa4-f2199bba8281','6c6a5081-20ac-45ed-a2ed-4bee2eeec3e4');
INSERT INTO "guardednodes_marks" VALUES('e011a6c7-878c-42ba-9242-0ded17e82ab8','1aff301f-a358-4299-af33-3bedb81220f8');
INSERT INTO "guardednodes_marks" VALUES('e6c75730-e229-4c98-9c8b-dd2d7965cbad','ddd2266b-6699-4e32-99b4-42d3b4a02755');
INSERT INTO "guardednodes_marks" VALUES('e7323129-0ed2-4363-be97-97c864ff0318','"turn-1"');
COMMIT;
