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
INSERT INTO "guardednodes_entries" VALUES(1,'5b65c445-a041-4045-b996-d5cb9739c1c8','a','["pruned"]','irreversible','5b65c445-a041-4045-b996-d5cb9739c1c8',NULL,'done',0,1,1,0,0,0,0,1,'','','2ccd1640cf9c 7358 239851 0/2','pruned','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b',NULL,1.7986283131649813652e+09,1.79862831316725087162e+09,1.79862831316338038448e+09,1.79862831316338038448e+09,0.0,1.79862831516498136523e+09,0.0,8335081412958767035,'',NULL,NULL,NULL);
INSERT INTO "guardednodes_entries" VALUES(2,'a15344ff-298d-4b92-b90c-5ca0e68a9c16','a','["1"]','reversible','a15344ff-298d-4b92-b90c-5ca0e68a9c16',NULL,'done',0,2,1,1,0,0,0,0,'','','2ccd1640cf9c 7358 239851 1/1',NULL,'7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b',NULL,1.79862831322040867803e+09,1.79862831475639224059e+09,1.79862831474843311305e+09,1.79862831321791529653e+09,1.79862831474249386786e+09,1.79862831574951839447e+09,0.0,8851903023782855799,'{"at":1798628313.220409,"event":"intent","status":"running","attempt":1,"key":"a15344ff-298d-4b92-b90c-5ca0e68a9c16"}
{"at":1798628314.743008,"event":"lost","status":"in_doubt","attempt":1,"error":"its holder died, or lost its lease, before it recorded an outcome"}
{"at":1798628314.745715,"event":"not_applied","status":"failed","attempt":1,"by":"reconcile"}
{"at":1798628314.749518,"event":"intent","status":"running","attempt":2,"key":"a15344ff-298d-4b92-b90c-5ca0e68a9c16"}
{"at":1798628314.751723,"event":"refused","status":"failed","attempt":2,"error":"Refused"}
{"at":1798628314.756392,"event":"succeeded","status":"done","attempt":2,"of_attempt":1,"key":"a15344ff-298d-4b92-b90c-5ca0e68a9c16"}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6D73677061636B0081A8726563656970747391A6726370742D32',X'627974657300617320697420776173');
INSERT INTO "guardednodes_entries" VALUES(3,'9457a2af-9ec8-418b-ac07-de76a9094543','a','["done"]','irreversible','9457a2af-9ec8-418b-ac07-de76a9094543',NULL,'done',0,1,1,0,0,0,0,0,'','','2ccd1640cf9c 7358 239851 2/2','done','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b',NULL,1.79862831480120325083e+09,1.79862831480414652827e+09,1.79862831480035567288e+09,1.79862831480035567288e+09,0.0,1.79862831680120325086e+09,0.0,5818206999662703088,'{"at":1798628314.801203,"event":"intent","status":"running","attempt":1,"key":"9457a2af-9ec8-418b-ac07-de76a9094543","task":"9cd7948e-3a39-fe12-2461-09ff5ff55e31","checkpoint":"1f2043ff-55da-6ab1-8000-ba35464878ad","step":1,"shape":"be9ae783eeeb"}
{"at":1798628314.804147,"event":"succeeded","status":"done","attempt":1}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6D73677061636B0081A8726563656970747391A6726370742D33',NULL);
INSERT INTO "guardednodes_entries" VALUES(4,'8776da34-c5cc-4370-a58e-b59e902e361f','a','["redone"]','irreversible','8776da34-c5cc-4370-a58e-b59e902e361f',NULL,'done',0,1,1,0,0,1,0,0,'','','2ccd1640cf9c 7358 239851 3/2','redone','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b',NULL,1.7986283148318221569e+09,1.79862831484940052036e+09,1.79862831483098363875e+09,1.79862831483098363875e+09,0.0,1.79862831683182215693e+09,0.0,5249958107359400083,'{"at":1798628314.831822,"event":"intent","status":"running","attempt":1,"key":"8776da34-c5cc-4370-a58e-b59e902e361f","task":"8ad3548d-0c22-492d-b6a2-aa3e73b23932","checkpoint":"1f2043ff-562a-65a6-8000-e6958d0554eb","step":1,"shape":"be9ae783eeeb"}
{"at":1798628314.834479,"event":"succeeded","status":"done","attempt":1}
{"at":1798628314.849401,"event":"redo","status":"done","attempt":1,"by":"root@vm","reason":"asked for again"}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6D73677061636B0081A8726563656970747391A6726370742D34',NULL);
INSERT INTO "guardednodes_entries" VALUES(5,'6c6a5081-20ac-45ed-a2ed-4bee2eeec3e4','a','["refused"]','irreversible','6c6a5081-20ac-45ed-a2ed-4bee2eeec3e4',NULL,'failed',0,1,0,1,0,0,0,0,'','','2ccd1640cf9c 7358 239851 4/2','refused','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b','Refused',1.79862831487398529056e+09,1.7986283148770105839e+09,1.79862831487300968173e+09,1.79862831487300968173e+09,0.0,1.79862831687398529046e+09,0.0,8683456217728687391,'{"at":1798628314.873985,"event":"intent","status":"running","attempt":1,"key":"6c6a5081-20ac-45ed-a2ed-4bee2eeec3e4","task":"3dc1ba19-4078-8ba2-5c95-ae7d6c71a085","checkpoint":"1f2043ff-5690-6bb4-8000-d10d373aed5f","step":1,"shape":"be9ae783eeeb"}
{"at":1798628314.877011,"event":"refused","status":"failed","attempt":1,"error":"Refused"}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',NULL,NULL);
INSERT INTO "guardednodes_entries" VALUES(6,'3111d8af-2755-461a-9174-87faf6aa8a4d','a','["denied"]','irreversible','3111d8af-2755-461a-9174-87faf6aa8a4d',NULL,'failed',0,1,1,0,1,0,0,0,'','','2ccd1640cf9c 7358 239851 5/2','denied','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b','ConnectionError',1.7986283149081232548e+09,1.79862831493359303473e+09,1.79862831490722298623e+09,1.79862831490722298623e+09,1.79862831491134977338e+09,1.79862831690812325475e+09,0.0,6553472667883134597,'{"at":1798628314.908123,"event":"intent","status":"running","attempt":1,"key":"3111d8af-2755-461a-9174-87faf6aa8a4d","task":"96befebd-3244-bf6f-19bc-ea82cdc5a028","checkpoint":"1f2043ff-56e3-6103-8000-3f52e086fd46","step":1,"shape":"be9ae783eeeb"}
{"at":1798628314.911524,"event":"lost","status":"in_doubt","attempt":1,"error":"ConnectionError"}
{"at":1798628314.933593,"event":"not_applied","status":"failed","attempt":1,"by":"root@vm","reason":"it is not at the far end"}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',NULL,NULL);
INSERT INTO "guardednodes_entries" VALUES(7,'5f42a5c4-6f62-45ea-a8f7-9f1bacc71606','a','["doubt"]','irreversible','5f42a5c4-6f62-45ea-a8f7-9f1bacc71606',NULL,'in_doubt',0,1,1,0,0,0,0,0,'','','2ccd1640cf9c 7358 239851 6/2','doubt','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b','ConnectionError',1.79862831495768284804e+09,1.7986283149612369537e+09,1.79862831495667743688e+09,1.79862831495667743688e+09,1.79862831496107316011e+09,1.79862831695768284794e+09,0.0,8968069848060475131,'{"at":1798628314.957683,"event":"intent","status":"running","attempt":1,"key":"5f42a5c4-6f62-45ea-a8f7-9f1bacc71606","task":"86b5f351-138a-99bd-9f96-8b0f86689404","checkpoint":"1f2043ff-575c-6cc7-8000-1b6ec429d115","step":1,"shape":"be9ae783eeeb"}
{"at":1798628314.961237,"event":"lost","status":"in_doubt","attempt":1,"error":"ConnectionError"}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',NULL,NULL);
INSERT INTO "guardednodes_entries" VALUES(8,'d3881e66-d83a-4855-a846-a0e990e0312d','a','["settled"]','irreversible','d3881e66-d83a-4855-a846-a0e990e0312d',NULL,'done',0,1,1,0,0,0,0,0,'','','2ccd1640cf9c 7358 239851 7/2','settled','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b',NULL,1.79862831502360272402e+09,1.7986283150721309185e+09,1.79862831502291178704e+09,1.79862831502291178704e+09,1.79862831502697491639e+09,1.79862831702360272405e+09,0.0,6152341066628193225,'{"at":1798628315.023603,"event":"intent","status":"running","attempt":1,"key":"d3881e66-d83a-4855-a846-a0e990e0312d","task":"41342686-0028-8252-456e-7a6beabdc5b8","checkpoint":"1f2043ff-57fd-6508-8000-f28e7d5c070f","step":1,"shape":"be9ae783eeeb"}
{"at":1798628315.027141,"event":"lost","status":"in_doubt","attempt":1,"error":"ConnectionError"}
{"at":1798628315.072131,"event":"applied","status":"done","attempt":1,"by":"root@vm","reason":"it is at the far end"}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6D73677061636B0081A8726563656970747391A762792068616E64',NULL);
INSERT INTO "guardednodes_entries" VALUES(9,'8eb050c9-e56a-4170-ad79-88d9372c1491','a','["killed"]','irreversible','8eb050c9-e56a-4170-ad79-88d9372c1491',NULL,'running',0,1,0,0,0,0,0,0,'','','2ccd1640cf9c 7358 239851 8/2','killed','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b',NULL,1.79862831510011386866e+09,1.79862831510011386866e+09,1.79862831509933304785e+09,1.79862831509933304785e+09,0.0,1.79862831710011386869e+09,0.0,5819542875445253456,'{"at":1798628315.100114,"event":"intent","status":"running","attempt":1,"key":"8eb050c9-e56a-4170-ad79-88d9372c1491","task":"9b0b240b-df3a-3ad8-af37-7bb0ba59e150","checkpoint":"1f2043ff-58b7-6dcc-8000-c15f36f7ccdd","step":1,"shape":"be9ae783eeeb"}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',NULL,NULL);
INSERT INTO "guardednodes_entries" VALUES(10,'9b85af86-ea5d-4c31-ac2a-61fa53ac18cd','a','["undoing"]','reversible','9b85af86-ea5d-4c31-ac2a-61fa53ac18cd',NULL,'done',0,1,1,0,0,0,0,0,'rolling_back','c2200a4bd605479f93215a7b09b3d8da','2ccd1640cf9c 7400 240054 0/2','undoing','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b',NULL,1.79862831518746805192e+09,1.79862831521885800363e+09,1.79862831518513035774e+09,1.79862831518513035774e+09,0.0,1.79862831718746805191e+09,0.0,8005716167460387265,'{"at":1798628315.187468,"event":"intent","status":"running","attempt":1,"key":"9b85af86-ea5d-4c31-ac2a-61fa53ac18cd","task":"9c8ec6bf-a3ab-679e-71c4-d3922285116e","checkpoint":"1f2043ff-5989-6129-8001-3a2bd346a2bc","step":2,"shape":"e757eecc77dd"}
{"at":1798628315.191023,"event":"succeeded","status":"done","attempt":1}
{"at":1798628315.218858,"event":"rolling_back","status":"done","attempt":1}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6D73677061636B0081A8726563656970747391A6726370742D38',X'627974657300617320697420776173');
INSERT INTO "guardednodes_entries" VALUES(11,'fdf0d5bc-ab8e-4d6d-9689-98df0dbea415','b','["undoing"]','reversible','fdf0d5bc-ab8e-4d6d-9689-98df0dbea415',NULL,'undoing',0,1,1,0,0,0,0,0,'rolling_back','c2200a4bd605479f93215a7b09b3d8da','2ccd1640cf9c 7400 240054 1/2','undoing','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b',NULL,1.79862831520059776309e+09,1.79862831522168970105e+09,1.79862831520019769669e+09,1.79862831520019769669e+09,0.0,1.79862831720059776303e+09,0.0,7703980706666592488,'{"at":1798628315.200598,"event":"intent","status":"running","attempt":1,"key":"fdf0d5bc-ab8e-4d6d-9689-98df0dbea415","task":"04bfee0b-26d1-c5c8-7f5c-81adfdf91cba","checkpoint":"1f2043ff-59b2-6d29-8002-37cc9cb6d4bf","step":3,"shape":"e757eecc77dd"}
{"at":1798628315.203216,"event":"succeeded","status":"done","attempt":1}
{"at":1798628315.218858,"event":"rolling_back","status":"done","attempt":1}
{"at":1798628315.22169,"event":"undo","status":"undoing","attempt":1}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6D73677061636B0081A8726563656970747391A6726370742D39',X'627974657300617320697420776173');
INSERT INTO "guardednodes_entries" VALUES(12,'1aff301f-a358-4299-af33-3bedb81220f8','c','["undoing"]','reversible','1aff301f-a358-4299-af33-3bedb81220f8',NULL,'failed',0,1,0,1,0,0,0,0,'rolling_back','c2200a4bd605479f93215a7b09b3d8da','2ccd1640cf9c 7400 240054 2/2','undoing','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b','Refused',1.7986283152099232673e+09,1.79862831521885800363e+09,1.798628315209555149e+09,1.798628315209555149e+09,0.0,1.79862831720992326738e+09,0.0,8059428995750249270,'{"at":1798628315.209923,"event":"intent","status":"running","attempt":1,"key":"1aff301f-a358-4299-af33-3bedb81220f8","task":"e9bc67f1-70f1-ff09-3ec1-fa62af594a7f","checkpoint":"1f2043ff-59cc-6804-8003-8e3728ca0629","step":4,"shape":"e757eecc77dd"}
{"at":1798628315.212312,"event":"refused","status":"failed","attempt":1,"error":"Refused"}
{"at":1798628315.218858,"event":"rolling_back","status":"failed","attempt":1}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',NULL,X'627974657300617320697420776173');
INSERT INTO "guardednodes_entries" VALUES(13,'026edc23-d6a7-4c72-8de9-8b0630362ddc','b:undo','["undoing"]','undo','026edc23-d6a7-4c72-8de9-8b0630362ddc','fdf0d5bc-ab8e-4d6d-9689-98df0dbea415','running',0,1,0,0,0,0,0,0,'','','2ccd1640cf9c 7400 240054 3/2','undoing',NULL,NULL,1.79862831522390484808e+09,1.79862831522390484808e+09,1.79862831522372078893e+09,1.79862831522372078893e+09,0.0,1.79862831722390484811e+09,0.0,7615880039402162191,'{"at":1798628315.223905,"event":"intent","status":"running","attempt":1,"key":"026edc23-d6a7-4c72-8de9-8b0630362ddc","task":"7977d244-33cf-9a90-8893-2b18bd765cc1","checkpoint":"1f2043ff-59e3-6a91-8004-74d7067aa9e6","step":5,"shape":"e757eecc77dd","thread":"undoing"}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',NULL,NULL);
INSERT INTO "guardednodes_entries" VALUES(14,'21917e97-cd65-43d5-90ab-6b84504e7781','a','["staged"]','reversible','21917e97-cd65-43d5-90ab-6b84504e7781',NULL,'done',0,1,1,0,0,0,0,0,'committing','','2ccd1640cf9c 7405 240066 0/2','staged','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b',NULL,1.79862831530924105645e+09,1.79862831533270740511e+09,1.79862831530694246293e+09,1.79862831530694246293e+09,0.0,1.79862831730924105648e+09,0.0,7573469655475287674,'{"at":1798628315.309241,"event":"intent","status":"running","attempt":1,"key":"21917e97-cd65-43d5-90ab-6b84504e7781","task":"f2e00c44-9f74-81f8-9718-074ec18669bc","checkpoint":"1f2043ff-5ab3-6eef-8001-49c8456ac0e1","step":2,"shape":"e757eecc77dd"}
{"at":1798628315.312928,"event":"succeeded","status":"done","attempt":1}
{"at":1798628315.332707,"event":"committing","status":"done","attempt":1}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6D73677061636B0081A8726563656970747391A7726370742D3131',X'627974657300617320697420776173');
INSERT INTO "guardednodes_entries" VALUES(15,'2479f69b-139d-41db-bd40-d8e62cd4bcbd','b','["staged"]','isolated','2479f69b-139d-41db-bd40-d8e62cd4bcbd',NULL,'done',0,1,1,0,0,0,0,0,'committing','','2ccd1640cf9c 7405 240066 1/2','staged','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b',NULL,1.79862831532203435898e+09,1.79862831533270740511e+09,1.7986283153216133118e+09,1.7986283153216133118e+09,0.0,1.79862831732203435892e+09,0.0,7247847271309517454,'{"at":1798628315.322034,"event":"intent","status":"running","attempt":1,"key":"2479f69b-139d-41db-bd40-d8e62cd4bcbd","task":"9b18b313-2176-9801-c710-df2669ebf1d2","checkpoint":"1f2043ff-5adb-66e6-8002-8ab4f5fddc33","step":3,"shape":"e757eecc77dd"}
{"at":1798628315.32466,"event":"succeeded","status":"done","attempt":1}
{"at":1798628315.332707,"event":"committing","status":"done","attempt":1}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6D73677061636B0081A8726563656970747391A7726370742D3132',NULL);
INSERT INTO "guardednodes_entries" VALUES(16,'f6912153-bc48-4fa4-ad37-11c18379e907','c','["staged"]','irreversible','f6912153-bc48-4fa4-ad37-11c18379e907',NULL,'none',0,0,0,0,0,0,0,0,'committing','',NULL,'staged',NULL,NULL,1.79862831533270740511e+09,1.79862831533270740511e+09,0.0,0.0,0.0,0.0,0.0,5134681532370795314,'{"at":1798628315.332707,"event":"committing","status":"none","attempt":0}
',NULL,NULL,NULL);
INSERT INTO "guardednodes_entries" VALUES(17,'8cff98fb-dbba-4574-b4d0-37c87bf64775','b:promote','["staged"]','promote','8cff98fb-dbba-4574-b4d0-37c87bf64775','2479f69b-139d-41db-bd40-d8e62cd4bcbd','running',0,1,0,0,0,0,0,0,'','','2ccd1640cf9c 7405 240066 2/2','staged',NULL,NULL,1.79862831533697152142e+09,1.79862831533697152142e+09,1.79862831533673739434e+09,1.79862831533673739434e+09,0.0,1.79862831733697152132e+09,0.0,8859592339991533531,'{"at":1798628315.336972,"event":"intent","status":"running","attempt":1,"key":"8cff98fb-dbba-4574-b4d0-37c87bf64775","task":"a8ce1a30-a398-9b99-a823-56925c5b0a76","checkpoint":"1f2043ff-5af5-64ae-8003-68c042e529dc","step":4,"shape":"e757eecc77dd","thread":"staged"}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',NULL,NULL);
INSERT INTO "guardednodes_entries" VALUES(18,'d328adfd-6192-4810-b8af-231b174127b3','a','["mirrored"]','reversible','d328adfd-6192-4810-b8af-231b174127b3',NULL,'undone',0,1,1,1,0,0,0,0,'mirrored','','2ccd1640cf9c 7410 240077 0/2','mirrored','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b',NULL,1.79862831542286586762e+09,1.79862831553315901753e+09,1.79862831542091798782e+09,1.79862831542091798782e+09,0.0,1.79862831742286586765e+09,0.0,4838354702197886264,'{"at":1798628315.422866,"event":"intent","status":"running","attempt":1,"key":"d328adfd-6192-4810-b8af-231b174127b3","task":"6df1b398-ddb5-56d7-eec7-6f36f53015ff","checkpoint":"1f2043ff-5bca-6478-8001-e300c2795873","step":2,"shape":"e757eecc77dd"}
{"at":1798628315.426344,"event":"succeeded","status":"done","attempt":1}
{"at":1798628315.453851,"event":"committed","status":"done","attempt":1}
{"at":1798628315.496834,"event":"mirroring","status":"done","attempt":1}
{"at":1798628315.524065,"event":"undo","status":"undoing","attempt":1}
{"at":1798628315.527353,"event":"undone","status":"undone","attempt":1}
{"at":1798628315.533159,"event":"mirrored","status":"undone","attempt":1}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6D73677061636B0081A8726563656970747391A7726370742D3133',X'627974657300617320697420776173');
INSERT INTO "guardednodes_entries" VALUES(19,'86178d2f-c10b-48eb-90f3-90b845803537','b','["mirrored"]','reversible','86178d2f-c10b-48eb-90f3-90b845803537',NULL,'undone',0,1,1,1,0,0,0,0,'mirrored','','2ccd1640cf9c 7410 240077 1/2','mirrored','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b',NULL,1798628315.43487,1.79862831553315901753e+09,1.79862831543447208404e+09,1.79862831543447208404e+09,0.0,1798628317.43487,0.0,6997278562871045033,'{"at":1798628315.43487,"event":"intent","status":"running","attempt":1,"key":"86178d2f-c10b-48eb-90f3-90b845803537","task":"d955cd20-92f9-4279-77a2-3b223b8b8f98","checkpoint":"1f2043ff-5bf1-6187-8002-12272ca05bee","step":3,"shape":"e757eecc77dd"}
{"at":1798628315.436829,"event":"succeeded","status":"done","attempt":1}
{"at":1798628315.453851,"event":"committed","status":"done","attempt":1}
{"at":1798628315.496834,"event":"mirroring","status":"done","attempt":1}
{"at":1798628315.515109,"event":"undo","status":"undoing","attempt":1}
{"at":1798628315.518882,"event":"undone","status":"undone","attempt":1}
{"at":1798628315.533159,"event":"mirrored","status":"undone","attempt":1}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6D73677061636B0081A8726563656970747391A7726370742D3134',X'627974657300617320697420776173');
INSERT INTO "guardednodes_entries" VALUES(20,'ddd2266b-6699-4e32-99b4-42d3b4a02755','c','["mirrored"]','reversible','ddd2266b-6699-4e32-99b4-42d3b4a02755',NULL,'undone',0,1,1,1,0,0,0,0,'mirrored','','2ccd1640cf9c 7410 240077 2/2','mirrored','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b',NULL,1798628315.44426,1.79862831553315901753e+09,1.79862831544378185271e+09,1.79862831544378185271e+09,0.0,1798628317.44426,0.0,7247082710237867949,'{"at":1798628315.44426,"event":"intent","status":"running","attempt":1,"key":"ddd2266b-6699-4e32-99b4-42d3b4a02755","task":"99a58ba3-16f5-6ad1-5208-c8105acd83a1","checkpoint":"1f2043ff-5c05-6fb2-8003-694f9ae00c58","step":4,"shape":"e757eecc77dd"}
{"at":1798628315.447021,"event":"succeeded","status":"done","attempt":1}
{"at":1798628315.453851,"event":"committed","status":"done","attempt":1}
{"at":1798628315.496834,"event":"mirroring","status":"done","attempt":1}
{"at":1798628315.503694,"event":"undo","status":"undoing","attempt":1}
{"at":1798628315.509348,"event":"undone","status":"undone","attempt":1}
{"at":1798628315.533159,"event":"mirrored","status":"undone","attempt":1}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6D73677061636B0081A8726563656970747391A7726370742D3135',X'627974657300617320697420776173');
INSERT INTO "guardednodes_entries" VALUES(21,'c206e327-854a-4c7a-a577-62ee5b7a155a','c:undo','["mirrored"]','undo','c206e327-854a-4c7a-a577-62ee5b7a155a','ddd2266b-6699-4e32-99b4-42d3b4a02755','done',0,1,1,0,0,0,0,0,'','','2ccd1640cf9c 7410 240077 3/2','mirrored',NULL,NULL,1.79862831550652289393e+09,1.79862831550833129879e+09,1.79862831550575160985e+09,1.79862831550575160985e+09,0.0,1.79862831750652289392e+09,0.0,6582475736767557444,'{"at":1798628315.506523,"event":"intent","status":"running","attempt":1,"key":"c206e327-854a-4c7a-a577-62ee5b7a155a","task":"06911f82-b9c3-ea0f-f9c3-425957f1f9f8","checkpoint":"1f2043ff-5c9d-6612-8001-d7c67b2a7682","step":2,"shape":"35c5a6d39981","thread":"mirror"}
{"at":1798628315.508331,"event":"succeeded","status":"done","attempt":1}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6E756C6C00',NULL);
INSERT INTO "guardednodes_entries" VALUES(22,'541536cc-8ee1-4986-8f5e-fd17399aeee9','b:undo','["mirrored"]','undo','541536cc-8ee1-4986-8f5e-fd17399aeee9','86178d2f-c10b-48eb-90f3-90b845803537','done',0,1,1,0,0,0,0,0,'','','2ccd1640cf9c 7410 240077 4/2','mirrored',NULL,NULL,1.79862831551682043071e+09,1.79862831551822185517e+09,1798628315.51666,1798628315.51666,0.0,1.79862831751682043074e+09,0.0,7239149342076907542,'{"at":1798628315.51682,"event":"intent","status":"running","attempt":1,"key":"541536cc-8ee1-4986-8f5e-fd17399aeee9","task":"03266099-ab50-e322-8de4-e1dbb9b1d2a9","checkpoint":"1f2043ff-5cb8-6396-8002-c9f4efd3ad7f","step":3,"shape":"35c5a6d39981","thread":"mirror"}
{"at":1798628315.518222,"event":"succeeded","status":"done","attempt":1}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6E756C6C00',NULL);
INSERT INTO "guardednodes_entries" VALUES(23,'da50d1fd-2f03-4fa2-81da-15200df5bbb9','a:undo','["mirrored"]','undo','da50d1fd-2f03-4fa2-81da-15200df5bbb9','d328adfd-6192-4810-b8af-231b174127b3','done',0,1,1,0,0,0,0,0,'','','2ccd1640cf9c 7410 240077 5/2','mirrored',NULL,NULL,1.79862831552552676203e+09,1.79862831552674913406e+09,1.79862831552541422848e+09,1.79862831552541422848e+09,0.0,1.79862831752552676197e+09,0.0,8213940858601692306,'{"at":1798628315.525527,"event":"intent","status":"running","attempt":1,"key":"da50d1fd-2f03-4fa2-81da-15200df5bbb9","task":"1a4c0742-7bf7-aa25-b1fc-3310362f7ff0","checkpoint":"1f2043ff-5cce-6910-8003-740bd250c144","step":4,"shape":"35c5a6d39981","thread":"mirror"}
{"at":1798628315.526749,"event":"succeeded","status":"done","attempt":1}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',X'6E756C6C00',NULL);
INSERT INTO "guardednodes_entries" VALUES(24,'f876289c-2c02-4514-8c9c-08d00e5f3984','a','["tried often"]','irreversible','c60938d2-5d67-4e23-a08c-2a11657bbd17',NULL,'failed',44,45,0,1,0,0,0,0,'','','2ccd1640cf9c 7410 240077 50/2','tried often','7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b','Refused',1.79862831556750130653e+09,1.79862831706528639792e+09,1.79862831706114792819e+09,1.79862831706114792819e+09,0.0,1.79862831906177663798e+09,0.0,6607739695234646686,'{"at":1798628315.567501,"event":"intent","status":"running","attempt":1,"key":"f876289c-2c02-4514-8c9c-08d00e5f3984","task":"713b1ece-96c7-eb06-1e89-da6b98a9b61a","checkpoint":"1f2043ff-5d2d-66b3-8000-fa64fa60865e","step":1,"shape":"be9ae783eeeb"}
{"at":1798628315.567501,"event":"folded","status":"running","attempt":1,"dropped":60,"pages":0}
{"at":1798628316.613809,"event":"refused","status":"failed","attempt":31,"error":"Refused"}
{"at":1798628316.643122,"event":"intent","status":"running","attempt":32,"key":"89c4fc1f-03c0-4ba0-ae1f-8712ce4b46fd","task":"ba371084-f391-d1e3-f7ba-85713a624d17","checkpoint":"1f2043ff-6771-6e51-803e-d9b251863e39","step":63,"shape":"be9ae783eeeb"}
{"at":1798628316.646063,"event":"refused","status":"failed","attempt":32,"error":"Refused"}
{"at":1798628316.676486,"event":"intent","status":"running","attempt":33,"key":"217962b8-f1c7-4ab0-9274-3ca91ed673c8","task":"1da4ccdf-976f-a199-77b1-e5d4adb340bf","checkpoint":"1f2043ff-67c2-612a-8040-329c1dde1f79","step":65,"shape":"be9ae783eeeb"}
{"at":1798628316.679383,"event":"refused","status":"failed","attempt":33,"error":"Refused"}
{"at":1798628316.707717,"event":"intent","status":"running","attempt":34,"key":"8d93750a-5aaf-4395-8442-5de139cbf140","task":"5aab2530-7d23-2b9f-1857-b653521cbc73","checkpoint":"1f2043ff-6810-6d0e-8042-c515f3a52e65","step":67,"shape":"be9ae783eeeb"}
{"at":1798628316.710516,"event":"refused","status":"failed","attempt":34,"error":"Refused"}
{"at":1798628316.738248,"event":"intent","status":"running","attempt":35,"key":"b27c9dc5-f5d4-4b13-b73e-810a7fe87968","task":"2c14813f-b466-4a94-0d4d-3ed117ea0509","checkpoint":"1f2043ff-685a-6cf4-8044-97f7096d24ef","step":69,"shape":"be9ae783eeeb"}
{"at":1798628316.740934,"event":"refused","status":"failed","attempt":35,"error":"Refused"}
{"at":1798628316.768638,"event":"intent","status":"running","attempt":36,"key":"aafd8b1d-78c7-4e4c-8cdc-991ac500bd83","task":"64bac3cc-2bd1-c9e1-2851-433ebe8de2ca","checkpoint":"1f2043ff-68a3-6c77-8046-a81091b35ddb","step":71,"shape":"be9ae783eeeb"}
{"at":1798628316.771598,"event":"refused","status":"failed","attempt":36,"error":"Refused"}
{"at":1798628316.799267,"event":"intent","status":"running","attempt":37,"key":"5ee05e57-9ae3-4045-ae43-93e64bdb013b","task":"dece97b2-0fea-61f8-745a-93dca234bb27","checkpoint":"1f2043ff-68ed-6852-8048-a422573aa116","step":73,"shape":"be9ae783eeeb"}
{"at":1798628316.802153,"event":"refused","status":"failed","attempt":37,"error":"Refused"}
{"at":1798628316.830879,"event":"intent","status":"running","attempt":38,"key":"2da24975-e568-41e4-968d-3b9beb955498","task":"158d2ee9-f514-626b-41e2-85a740381a01","checkpoint":"1f2043ff-693a-6081-804a-dfe4cd5e57ac","step":75,"shape":"be9ae783eeeb"}
{"at":1798628316.834004,"event":"refused","status":"failed","attempt":38,"error":"Refused"}
{"at":1798628316.861395,"event":"intent","status":"running","attempt":39,"key":"5ee46fbc-f8ed-409d-9d51-3189497ba8a9","task":"de9cd70f-067a-9636-6a3c-3ae905ad8db3","checkpoint":"1f2043ff-6987-6227-804c-fde2897c627f","step":77,"shape":"be9ae783eeeb"}
{"at":1798628316.86439,"event":"refused","status":"failed","attempt":39,"error":"Refused"}
{"at":1798628316.893319,"event":"intent","status":"running","attempt":40,"key":"4f6e9b49-fa11-4b75-a6be-3d6124a7c4d7","task":"451f05c7-ee51-04f0-a021-65bba7c37c55","checkpoint":"1f2043ff-69d1-6fba-804e-1d8f02f638b5","step":79,"shape":"be9ae783eeeb"}
{"at":1798628316.896291,"event":"refused","status":"failed","attempt":40,"error":"Refused"}
{"at":1798628316.924313,"event":"intent","status":"running","attempt":41,"key":"f26165d3-7fec-4dde-8c64-d93645f8fe9d","task":"0f5976e9-4744-4384-1b1d-eb38fa688e87","checkpoint":"1f2043ff-6a1f-6285-8050-e17a345f2292","step":81,"shape":"be9ae783eeeb"}
{"at":1798628316.929116,"event":"refused","status":"failed","attempt":41,"error":"Refused"}
{"at":1798628316.95817,"event":"intent","status":"running","attempt":42,"key":"9e81abe8-0fac-45ab-ad28-0b955ff5dd2e","task":"9e1aca71-e6d6-0914-f533-b84220f87b38","checkpoint":"1f2043ff-6a70-6a7f-8052-1f803879aaa0","step":83,"shape":"be9ae783eeeb"}
{"at":1798628316.960827,"event":"refused","status":"failed","attempt":42,"error":"Refused"}
{"at":1798628316.989241,"event":"intent","status":"running","attempt":43,"key":"cac5bec6-fc05-49e6-9bdf-2ded116ed492","task":"658e823b-c981-f8ce-b96b-4d18109dc42d","checkpoint":"1f2043ff-6abd-6239-8054-bd149627e133","step":85,"shape":"be9ae783eeeb"}
{"at":1798628316.992153,"event":"refused","status":"failed","attempt":43,"error":"Refused"}
{"at":1798628317.025997,"event":"intent","status":"running","attempt":44,"key":"96725137-6a02-42c8-9c0b-f3a1f48f760c","task":"e5d6a7bc-7a03-3fb1-5806-b02d904392c9","checkpoint":"1f2043ff-6b09-6e0c-8056-ac3b99910142","step":87,"shape":"be9ae783eeeb"}
{"at":1798628317.033853,"event":"refused","status":"failed","attempt":44,"error":"Refused"}
{"at":1798628317.061777,"event":"intent","status":"running","attempt":45,"key":"c60938d2-5d67-4e23-a08c-2a11657bbd17","task":"e7bfc442-6712-9a5d-31aa-eae46d0b9303","checkpoint":"1f2043ff-6b70-64e8-8058-d076a582a0d3","step":89,"shape":"be9ae783eeeb"}
{"at":1798628317.065286,"event":"refused","status":"failed","attempt":45,"error":"Refused"}
',X'6D73677061636B0081A66261736B657483A46974656DAF6372C3A86D65206272C3BB6CC3A965A563656E7473CD01C2A56B696C6F73CB3FD0000000000000',NULL,NULL);
INSERT INTO "guardednodes_entries" VALUES(25,'c8bc0c64-5e1c-4471-8124-be53b8fca67d','pay','["t","turn-1","e160b6e20a1e39b4641177ff1630d48726f6ac8d81843aace0734e578e8f7030"]','tool','c8bc0c64-5e1c-4471-8124-be53b8fca67d',NULL,'in_doubt',0,1,1,0,0,0,0,0,'','','2ccd1640cf9c 7410 240077 51/2','t','e160b6e20a1e39b4641177ff1630d48726f6ac8d81843aace0734e578e8f7030','ConnectionError',1.79862831711256265635e+09,1.79862831711511659627e+09,1.79862831711210179323e+09,1.79862831711210179323e+09,1.79862831711499857904e+09,1.79862831911256265638e+09,0.0,5433540913736717595,'{"at":1798628317.112563,"event":"intent","status":"running","attempt":1,"key":"c8bc0c64-5e1c-4471-8124-be53b8fca67d","task":"0fa34034-a597-96bd-9bf8-cf866c40312f","checkpoint":"1f2043ff-6bdc-6c0c-8000-15e72d9b27a3","step":1,"shape":"be9ae783eeeb"}
{"at":1798628317.115117,"event":"lost","status":"in_doubt","attempt":1,"error":"ConnectionError"}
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
INSERT INTO "guardednodes_marks" VALUES('annex/a15344ff-298d-4b92-b90c-5ca0e68a9c16','{"strays": [], "key_kept": 0, "disputed": null, "alert": ""}');
INSERT INTO "guardednodes_marks" VALUES('b83c35e2-07da-4b6c-954f-1908231380a0','["turn-1", "turn-1", null]');
INSERT INTO "guardednodes_marks" VALUES('bafbbbcd-4b97-4c84-af18-fbdab4e72e70','c60938d2-5d67-4e23-a08c-2a11657bbd17');
INSERT INTO "guardednodes_marks" VALUES('c3062edc-0dd5-4600-a505-3d0f3bb52885','3111d8af-2755-461a-9174-87faf6aa8a4d');
INSERT INTO "guardednodes_marks" VALUES('c83baeae-ee93-4a62-858a-267054106e9e','5f42a5c4-6f62-45ea-a8f7-9f1bacc71606');
INSERT INTO "guardednodes_marks" VALUES('cfaf652f-49d3-4fa8-8fa4-f2199bba8281','6c6a5081-20ac-45ed-a2ed-4bee2eeec3e4');
INSERT INTO "guardednodes_marks" VALUES('e011a6c7-878c-42ba-9242-0ded17e82ab8','1aff301f-a358-4299-af33-3bedb81220f8');
INSERT INTO "guardednodes_marks" VALUES('e6c75730-e229-4c98-9c8b-dd2d7965cbad','ddd2266b-6699-4e32-99b4-42d3b4a02755');
INSERT INTO "guardednodes_marks" VALUES('e7323129-0ed2-4363-be97-97c864ff0318','"turn-1"');
INSERT INTO "guardednodes_marks" VALUES('stop/3111d8af-2755-461a-9174-87faf6aa8a4d/62d6c2330036f64bcf71b95791743d6c','{"thread":"denied","checkpoint":"1f2043ff-56e3-6103-8000-3f52e086fd46","task":"96befebd-3244-bf6f-19bc-ea82cdc5a028","root_checkpoint":"1f2043ff-56e3-6103-8000-3f52e086fd46","root_task":"96befebd-3244-bf6f-19bc-ea82cdc5a028","state":"stopped","attempt":1,"since":1798628314.908123,"tries":0,"is_reported":true,"shape":"be9ae783eeeb","from_context":[]}');
INSERT INTO "guardednodes_marks" VALUES('stop/5f42a5c4-6f62-45ea-a8f7-9f1bacc71606/9033e055b17047ce21c7cea5d5931fc8','{"thread":"doubt again","checkpoint":"1f2043ff-57b0-617b-8000-e8c0416081ad","task":"cda44780-4218-a50f-a046-7ef469f9fd2e","root_checkpoint":"1f2043ff-57b0-617b-8000-e8c0416081ad","root_task":"cda44780-4218-a50f-a046-7ef469f9fd2e","state":"stopped","attempt":1,"since":1798628314.990786,"tries":0,"is_reported":true,"shape":"be9ae783eeeb","from_context":[]}');
INSERT INTO "guardednodes_marks" VALUES('stop/5f42a5c4-6f62-45ea-a8f7-9f1bacc71606/c6760e80e3327f820f2eb88a7451e21d','{"thread":"doubt","checkpoint":"1f2043ff-575c-6cc7-8000-1b6ec429d115","task":"86b5f351-138a-99bd-9f96-8b0f86689404","root_checkpoint":"1f2043ff-575c-6cc7-8000-1b6ec429d115","root_task":"86b5f351-138a-99bd-9f96-8b0f86689404","state":"stopped","attempt":1,"since":1798628314.957683,"tries":0,"is_reported":true,"shape":"be9ae783eeeb","from_context":[]}');
INSERT INTO "guardednodes_marks" VALUES('stop/c8bc0c64-5e1c-4471-8124-be53b8fca67d/e3b98a4da31a127d4bde6e43033f66ba','{"thread":"t","checkpoint":"1f2043ff-6bdc-6c0c-8000-15e72d9b27a3","task":"0fa34034-a597-96bd-9bf8-cf866c40312f","root_checkpoint":"1f2043ff-6bdc-6c0c-8000-15e72d9b27a3","root_task":"0fa34034-a597-96bd-9bf8-cf866c40312f","state":"stopped","attempt":1,"since":1798628317.112563,"tries":0,"is_reported":true,"shape":"be9ae783eeeb","from_context":[]}');
INSERT INTO "guardednodes_marks" VALUES('stop/d3881e66-d83a-4855-a846-a0e990e0312d/021ce8e85237d1ec345c78d133da6e4a','{"thread":"settled again","checkpoint":"1f2043ff-584e-6d23-8000-11d3334160ef","task":"21848959-16b4-e8cf-6fb8-d8eaa7fb01c5","root_checkpoint":"1f2043ff-584e-6d23-8000-11d3334160ef","root_task":"21848959-16b4-e8cf-6fb8-d8eaa7fb01c5","state":"stopped","attempt":1,"since":1798628315.0551777,"tries":0,"is_reported":true,"shape":"be9ae783eeeb","from_context":[]}');
INSERT INTO "guardednodes_marks" VALUES('stop/d3881e66-d83a-4855-a846-a0e990e0312d/d31e014808ecdd2af298adba9ed7b502','{"thread":"settled","checkpoint":"1f2043ff-57fd-6508-8000-f28e7d5c070f","task":"41342686-0028-8252-456e-7a6beabdc5b8","root_checkpoint":"1f2043ff-57fd-6508-8000-f28e7d5c070f","root_task":"41342686-0028-8252-456e-7a6beabdc5b8","state":"stopped","attempt":1,"since":1798628315.023603,"tries":0,"is_reported":true,"shape":"be9ae783eeeb","from_context":[]}');
CREATE INDEX guardednodes_open ON guardednodes_entries (seq) WHERE (status IN ('running', 'in_doubt', 'undoing') OR decision IN ('committing', 'rolling_back', 'mirroring') OR (status = 'failed' AND replace(history, '"event":"late_success"', '') <> history));
COMMIT;
