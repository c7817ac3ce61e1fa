CREATE SCHEMA dumped_ledger;
CREATE TABLE dumped_ledger.guardednodes_entries (
    seq bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL,
    parts text NOT NULL,
    kind text NOT NULL,
    key text NOT NULL,
    parent text COLLATE pg_catalog."C",
    status text DEFAULT 'none'::text NOT NULL,
    generation integer DEFAULT 0 NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    sent integer DEFAULT 0 NOT NULL,
    spent integer DEFAULT 0 NOT NULL,
    unconfirmed integer DEFAULT 0 NOT NULL,
    redo integer DEFAULT 0 NOT NULL,
    repeats integer DEFAULT 0 NOT NULL,
    pruned integer DEFAULT 0 NOT NULL,
    decision text DEFAULT ''::text NOT NULL,
    rollback text DEFAULT ''::text NOT NULL,
    holder text,
    thread_id text,
    fingerprint text,
    error text,
    created_at double precision DEFAULT 0 NOT NULL,
    updated_at double precision DEFAULT 0 NOT NULL,
    started_at double precision DEFAULT 0 NOT NULL,
    first_sent_at double precision DEFAULT 0 NOT NULL,
    ended_at double precision DEFAULT 0 NOT NULL,
    lease_until double precision DEFAULT 0 NOT NULL,
    not_before double precision DEFAULT 0 NOT NULL,
    version bigint NOT NULL,
    history text DEFAULT ''::text NOT NULL,
    request bytea,
    result bytea,
    snapshot bytea
);
ALTER TABLE dumped_ledger.guardednodes_entries ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME dumped_ledger.guardednodes_entries_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE dumped_ledger.guardednodes_format (
    version integer NOT NULL
);
CREATE TABLE dumped_ledger.guardednodes_marks (
    id text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL
);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (1, '5b65c445-a041-4045-b996-d5cb9739c1c8', 'a', '["pruned"]', 'irreversible', '5b65c445-a041-4045-b996-d5cb9739c1c8', NULL, 'done', 0, 1, 1, 0, 0, 0, 0, 1, '', '', '2ccd1640cf9c 7631 240905 0/2', 'pruned', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', NULL, 1798628323.7759542, 1798628323.7845209, 1798628323.774167, 1798628323.774167, 0, 1798628325.7759542, 0, 6702210127609760776, '', NULL, NULL, NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (2, 'a15344ff-298d-4b92-b90c-5ca0e68a9c16', 'a', '["1"]', 'reversible', 'a15344ff-298d-4b92-b90c-5ca0e68a9c16', NULL, 'done', 0, 2, 1, 1, 0, 0, 0, 0, '', '', '2ccd1640cf9c 7631 240905 1/1', NULL, '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', NULL, 1798628323.907749, 1798628325.4625163, 1798628325.451733, 1798628323.904937, 1798628325.44547, 1798628326.4523833, 0, 8126815074886073844, '{"at":1798628323.907749,"event":"intent","status":"running","attempt":1,"key":"a15344ff-298d-4b92-b90c-5ca0e68a9c16"}
{"at":1798628325.44594,"event":"lost","status":"in_doubt","attempt":1,"error":"its holder died, or lost its lease, before it recorded an outcome"}
{"at":1798628325.44962,"event":"not_applied","status":"failed","attempt":1,"by":"reconcile"}
{"at":1798628325.452383,"event":"intent","status":"running","attempt":2,"key":"a15344ff-298d-4b92-b90c-5ca0e68a9c16"}
{"at":1798628325.454702,"event":"refused","status":"failed","attempt":2,"error":"Refused"}
{"at":1798628325.462516,"event":"succeeded","status":"done","attempt":2,"of_attempt":1,"key":"a15344ff-298d-4b92-b90c-5ca0e68a9c16"}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6d73677061636b0081a8726563656970747391a6726370742d32', '\x627974657300617320697420776173');
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (3, '9457a2af-9ec8-418b-ac07-de76a9094543', 'a', '["done"]', 'irreversible', '9457a2af-9ec8-418b-ac07-de76a9094543', NULL, 'done', 0, 1, 1, 0, 0, 0, 0, 0, '', '', '2ccd1640cf9c 7631 240905 2/2', 'done', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', NULL, 1798628325.5094912, 1798628325.5158186, 1798628325.508855, 1798628325.508855, 0, 1798628327.5094912, 0, 5620439899645527455, '{"at":1798628325.509491,"event":"intent","status":"running","attempt":1,"key":"9457a2af-9ec8-418b-ac07-de76a9094543","task":"dbd0ab71-215e-1009-0fee-b6236f190dba","checkpoint":"1f2043ff-bbea-685d-8000-f65edb376d52","step":1,"shape":"be9ae783eeeb"}
{"at":1798628325.515819,"event":"succeeded","status":"done","attempt":1}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6d73677061636b0081a8726563656970747391a6726370742d33', NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (4, '8776da34-c5cc-4370-a58e-b59e902e361f', 'a', '["redone"]', 'irreversible', '8776da34-c5cc-4370-a58e-b59e902e361f', NULL, 'done', 0, 1, 1, 0, 0, 1, 0, 0, '', '', '2ccd1640cf9c 7631 240905 3/2', 'redone', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', NULL, 1798628325.557136, 1798628325.5954883, 1798628325.556512, 1798628325.556512, 0, 1798628327.557136, 0, 5160162526810467571, '{"at":1798628325.557136,"event":"intent","status":"running","attempt":1,"key":"8776da34-c5cc-4370-a58e-b59e902e361f","task":"54a3eeeb-b85a-046a-4563-1c4e02d3a035","checkpoint":"1f2043ff-bc57-6d17-8000-4571cf5910c5","step":1,"shape":"be9ae783eeeb"}
{"at":1798628325.562913,"event":"succeeded","status":"done","attempt":1}
{"at":1798628325.595488,"event":"redo","status":"done","attempt":1,"by":"root@vm","reason":"asked for again"}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6d73677061636b0081a8726563656970747391a6726370742d34', NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (5, '6c6a5081-20ac-45ed-a2ed-4bee2eeec3e4', 'a', '["refused"]', 'irreversible', '6c6a5081-20ac-45ed-a2ed-4bee2eeec3e4', NULL, 'failed', 0, 1, 0, 1, 0, 0, 0, 0, '', '', '2ccd1640cf9c 7631 240905 4/2', 'refused', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', 'Refused', 1798628325.6346607, 1798628325.6439278, 1798628325.633927, 1798628325.633927, 0, 1798628327.6346607, 0, 8333422545906672262, '{"at":1798628325.634661,"event":"intent","status":"running","attempt":1,"key":"6c6a5081-20ac-45ed-a2ed-4bee2eeec3e4","task":"aca46479-8e88-0414-712c-14e62983163e","checkpoint":"1f2043ff-bd11-6ddb-8000-f209006623c5","step":1,"shape":"be9ae783eeeb"}
{"at":1798628325.643928,"event":"refused","status":"failed","attempt":1,"error":"Refused"}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', NULL, NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (7, '5f42a5c4-6f62-45ea-a8f7-9f1bacc71606', 'a', '["doubt"]', 'irreversible', '5f42a5c4-6f62-45ea-a8f7-9f1bacc71606', NULL, 'in_doubt', 0, 1, 1, 0, 0, 0, 0, 0, '', '', '2ccd1640cf9c 7631 240905 6/2', 'doubt', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', 'ConnectionError', 1798628325.76972, 1798628325.7773643, 1798628325.76901, 1798628325.76901, 1798628325.777212, 1798628327.76972, 0, 6050219761181693020, '{"at":1798628325.76972,"event":"intent","status":"running","attempt":1,"key":"5f42a5c4-6f62-45ea-a8f7-9f1bacc71606","task":"b512efc4-5a5e-6b69-ca37-50adeb113f5a","checkpoint":"1f2043ff-be5b-6f7a-8000-36b787655184","step":1,"shape":"be9ae783eeeb"}
{"at":1798628325.777364,"event":"lost","status":"in_doubt","attempt":1,"error":"ConnectionError"}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', NULL, NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (6, '3111d8af-2755-461a-9174-87faf6aa8a4d', 'a', '["denied"]', 'irreversible', '3111d8af-2755-461a-9174-87faf6aa8a4d', NULL, 'failed', 0, 1, 1, 0, 1, 0, 0, 0, '', '', '2ccd1640cf9c 7631 240905 5/2', 'denied', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', 'ConnectionError', 1798628325.684582, 1798628325.7287815, 1798628325.683811, 1798628325.683811, 1798628325.692375, 1798628327.684582, 0, 5804571991002254895, '{"at":1798628325.684582,"event":"intent","status":"running","attempt":1,"key":"3111d8af-2755-461a-9174-87faf6aa8a4d","task":"97a9ddab-7b18-72ab-a190-bae5c309589a","checkpoint":"1f2043ff-bd92-69a6-8000-620445bf540e","step":1,"shape":"be9ae783eeeb"}
{"at":1798628325.692559,"event":"lost","status":"in_doubt","attempt":1,"error":"ConnectionError"}
{"at":1798628325.728781,"event":"not_applied","status":"failed","attempt":1,"by":"root@vm","reason":"it is not at the far end"}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', NULL, NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (8, 'd3881e66-d83a-4855-a846-a0e990e0312d', 'a', '["settled"]', 'irreversible', 'd3881e66-d83a-4855-a846-a0e990e0312d', NULL, 'done', 0, 1, 1, 0, 0, 0, 0, 0, '', '', '2ccd1640cf9c 7631 240905 7/2', 'settled', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', NULL, 1798628325.8668857, 1798628325.9686792, 1798628325.866149, 1798628325.866149, 1798628325.874122, 1798628327.8668857, 0, 8010280241834748165, '{"at":1798628325.866886,"event":"intent","status":"running","attempt":1,"key":"d3881e66-d83a-4855-a846-a0e990e0312d","task":"81c05f77-4c79-cfd7-69d5-58778aea8582","checkpoint":"1f2043ff-bf51-666a-8000-7f002ea25905","step":1,"shape":"be9ae783eeeb"}
{"at":1798628325.87427,"event":"lost","status":"in_doubt","attempt":1,"error":"ConnectionError"}
{"at":1798628325.968679,"event":"applied","status":"done","attempt":1,"by":"root@vm","reason":"it is at the far end"}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6d73677061636b0081a8726563656970747391a762792068616e64', NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (9, '8eb050c9-e56a-4170-ad79-88d9372c1491', 'a', '["killed"]', 'irreversible', '8eb050c9-e56a-4170-ad79-88d9372c1491', NULL, 'running', 0, 1, 0, 0, 0, 0, 0, 0, '', '', '2ccd1640cf9c 7631 240905 8/2', 'killed', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', NULL, 1798628326.0089447, 1798628326.0089447, 1798628326.008236, 1798628326.008236, 0, 1798628328.0089447, 0, 5102398199776484096, '{"at":1798628326.008945,"event":"intent","status":"running","attempt":1,"key":"8eb050c9-e56a-4170-ad79-88d9372c1491","task":"e0d6b3be-49db-e30e-27e7-add7db3afce1","checkpoint":"1f2043ff-c0a4-6f79-8000-c45d0e3a0cdd","step":1,"shape":"be9ae783eeeb"}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', NULL, NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (11, 'fdf0d5bc-ab8e-4d6d-9689-98df0dbea415', 'b', '["undoing"]', 'reversible', 'fdf0d5bc-ab8e-4d6d-9689-98df0dbea415', NULL, 'undoing', 0, 1, 1, 0, 0, 0, 0, 0, 'rolling_back', '9baa31fc246d461598f9c6736363938f', '2ccd1640cf9c 7711 241145 1/2', 'undoing', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', NULL, 1798628326.1393425, 1798628326.1669726, 1798628326.138889, 1798628326.138889, 0, 1798628328.1393425, 0, 7193107563634702624, '{"at":1798628326.139343,"event":"intent","status":"running","attempt":1,"key":"fdf0d5bc-ab8e-4d6d-9689-98df0dbea415","task":"958fc2bf-b1d7-0ef9-b48e-efaaad436dc1","checkpoint":"1f2043ff-c203-61f9-8002-26b12dc0174c","step":3,"shape":"e757eecc77dd"}
{"at":1798628326.143039,"event":"succeeded","status":"done","attempt":1}
{"at":1798628326.162865,"event":"rolling_back","status":"done","attempt":1}
{"at":1798628326.166973,"event":"undo","status":"undoing","attempt":1}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6d73677061636b0081a8726563656970747391a6726370742d39', '\x627974657300617320697420776173');
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (13, '026edc23-d6a7-4c72-8de9-8b0630362ddc', 'b:undo', '["undoing"]', 'undo', '026edc23-d6a7-4c72-8de9-8b0630362ddc', 'fdf0d5bc-ab8e-4d6d-9689-98df0dbea415', 'running', 0, 1, 0, 0, 0, 0, 0, 0, '', '', '2ccd1640cf9c 7711 241145 3/2', 'undoing', NULL, NULL, 1798628326.1705525, 1798628326.1705525, 1798628326.170322, 1798628326.170322, 0, 1798628328.1705525, 0, 6201525153073814053, '{"at":1798628326.170552,"event":"intent","status":"running","attempt":1,"key":"026edc23-d6a7-4c72-8de9-8b0630362ddc","task":"1cad1d4c-9cbb-66ca-89b7-d7037d9365d3","checkpoint":"1f2043ff-c23f-6590-8004-49c6090cb868","step":5,"shape":"e757eecc77dd","thread":"undoing"}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', NULL, NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (12, '1aff301f-a358-4299-af33-3bedb81220f8', 'c', '["undoing"]', 'reversible', '1aff301f-a358-4299-af33-3bedb81220f8', NULL, 'failed', 0, 1, 0, 1, 0, 0, 0, 0, 'rolling_back', '9baa31fc246d461598f9c6736363938f', '2ccd1640cf9c 7711 241145 2/2', 'undoing', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', 'Refused', 1798628326.1505477, 1798628326.1628652, 1798628326.150095, 1798628326.150095, 0, 1798628328.1505477, 0, 6390442197428138411, '{"at":1798628326.150548,"event":"intent","status":"running","attempt":1,"key":"1aff301f-a358-4299-af33-3bedb81220f8","task":"c23ab2ff-19d9-7ee6-cd76-e057eef3f93c","checkpoint":"1f2043ff-c222-648c-8003-51eaf86c8e07","step":4,"shape":"e757eecc77dd"}
{"at":1798628326.153772,"event":"refused","status":"failed","attempt":1,"error":"Refused"}
{"at":1798628326.162865,"event":"rolling_back","status":"failed","attempt":1}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', NULL, '\x627974657300617320697420776173');
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (10, '9b85af86-ea5d-4c31-ac2a-61fa53ac18cd', 'a', '["undoing"]', 'reversible', '9b85af86-ea5d-4c31-ac2a-61fa53ac18cd', NULL, 'done', 0, 1, 1, 0, 0, 0, 0, 0, 'rolling_back', '9baa31fc246d461598f9c6736363938f', '2ccd1640cf9c 7711 241145 0/2', 'undoing', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', NULL, 1798628326.1215434, 1798628326.1628652, 1798628326.11981, 1798628326.11981, 0, 1798628328.1215434, 0, 6201862182042457586, '{"at":1798628326.121543,"event":"intent","status":"running","attempt":1,"key":"9b85af86-ea5d-4c31-ac2a-61fa53ac18cd","task":"0372c975-47af-0e82-c252-37923c9997db","checkpoint":"1f2043ff-c1ce-69bb-8001-0a5abbfcca79","step":2,"shape":"e757eecc77dd"}
{"at":1798628326.126621,"event":"succeeded","status":"done","attempt":1}
{"at":1798628326.162865,"event":"rolling_back","status":"done","attempt":1}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6d73677061636b0081a8726563656970747391a6726370742d38', '\x627974657300617320697420776173');
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (14, '21917e97-cd65-43d5-90ab-6b84504e7781', 'a', '["staged"]', 'reversible', '21917e97-cd65-43d5-90ab-6b84504e7781', NULL, 'done', 0, 1, 1, 0, 0, 0, 0, 0, 'committing', '', '2ccd1640cf9c 7720 241161 0/2', 'staged', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', NULL, 1798628326.273968, 1798628326.3050227, 1798628326.272321, 1798628326.272321, 0, 1798628328.273968, 0, 5403516483343082497, '{"at":1798628326.273968,"event":"intent","status":"running","attempt":1,"key":"21917e97-cd65-43d5-90ab-6b84504e7781","task":"7b05ef37-15f8-8224-7f46-afc79845354b","checkpoint":"1f2043ff-c345-67a0-8001-3a52b9f3f182","step":2,"shape":"e757eecc77dd"}
{"at":1798628326.27966,"event":"succeeded","status":"done","attempt":1}
{"at":1798628326.305023,"event":"committing","status":"done","attempt":1}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6d73677061636b0081a8726563656970747391a7726370742d3131', '\x627974657300617320697420776173');
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (15, '2479f69b-139d-41db-bd40-d8e62cd4bcbd', 'b', '["staged"]', 'isolated', '2479f69b-139d-41db-bd40-d8e62cd4bcbd', NULL, 'done', 0, 1, 1, 0, 0, 0, 0, 0, 'committing', '', '2ccd1640cf9c 7720 241161 1/2', 'staged', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', NULL, 1798628326.2922149, 1798628326.3050227, 1798628326.291674, 1798628326.291674, 0, 1798628328.2922149, 0, 5708928527039787161, '{"at":1798628326.292215,"event":"intent","status":"running","attempt":1,"key":"2479f69b-139d-41db-bd40-d8e62cd4bcbd","task":"63dd7afc-c86e-ff78-bc6b-519427447d76","checkpoint":"1f2043ff-c377-6138-8002-efed82ab01ac","step":3,"shape":"e757eecc77dd"}
{"at":1798628326.296177,"event":"succeeded","status":"done","attempt":1}
{"at":1798628326.305023,"event":"committing","status":"done","attempt":1}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6d73677061636b0081a8726563656970747391a7726370742d3132', NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (16, 'f6912153-bc48-4fa4-ad37-11c18379e907', 'c', '["staged"]', 'irreversible', 'f6912153-bc48-4fa4-ad37-11c18379e907', NULL, 'none', 0, 0, 0, 0, 0, 0, 0, 0, 'committing', '', NULL, 'staged', NULL, NULL, 1798628326.3050227, 1798628326.3050227, 0, 0, 0, 0, 0, 6871325009900202616, '{"at":1798628326.305023,"event":"committing","status":"none","attempt":0}
', NULL, NULL, NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (17, '8cff98fb-dbba-4574-b4d0-37c87bf64775', 'b:promote', '["staged"]', 'promote', '8cff98fb-dbba-4574-b4d0-37c87bf64775', '2479f69b-139d-41db-bd40-d8e62cd4bcbd', 'running', 0, 1, 0, 0, 0, 0, 0, 0, '', '', '2ccd1640cf9c 7720 241161 2/2', 'staged', NULL, NULL, 1798628326.3091612, 1798628326.3091612, 1798628326.308971, 1798628326.308971, 0, 1798628328.3091612, 0, 5421542329222415249, '{"at":1798628326.309161,"event":"intent","status":"running","attempt":1,"key":"8cff98fb-dbba-4574-b4d0-37c87bf64775","task":"1c4d1262-6dcd-8489-ea4c-c05342d65dd5","checkpoint":"1f2043ff-c398-6a50-8003-79d812679e20","step":4,"shape":"e757eecc77dd","thread":"staged"}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', NULL, NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (21, 'c206e327-854a-4c7a-a577-62ee5b7a155a', 'c:undo', '["mirrored"]', 'undo', 'c206e327-854a-4c7a-a577-62ee5b7a155a', 'ddd2266b-6699-4e32-99b4-42d3b4a02755', 'done', 0, 1, 1, 0, 0, 0, 0, 0, '', '', '2ccd1640cf9c 7729 241175 3/2', 'mirrored', NULL, NULL, 1798628326.5183074, 1798628326.520602, 1798628326.517754, 1798628326.517754, 0, 1798628328.5183074, 0, 8689962134934399672, '{"at":1798628326.518307,"event":"intent","status":"running","attempt":1,"key":"c206e327-854a-4c7a-a577-62ee5b7a155a","task":"b2bcf394-f391-b521-c4b5-5e502e079735","checkpoint":"1f2043ff-c595-6974-8001-f452e081c71c","step":2,"shape":"35c5a6d39981","thread":"mirror"}
{"at":1798628326.520602,"event":"succeeded","status":"done","attempt":1}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6e756c6c00', NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (22, '541536cc-8ee1-4986-8f5e-fd17399aeee9', 'b:undo', '["mirrored"]', 'undo', '541536cc-8ee1-4986-8f5e-fd17399aeee9', '86178d2f-c10b-48eb-90f3-90b845803537', 'done', 0, 1, 1, 0, 0, 0, 0, 0, '', '', '2ccd1640cf9c 7729 241175 4/2', 'mirrored', NULL, NULL, 1798628326.5314991, 1798628326.533016, 1798628326.531379, 1798628326.531379, 0, 1798628328.5314991, 0, 7338745043493595497, '{"at":1798628326.531499,"event":"intent","status":"running","attempt":1,"key":"541536cc-8ee1-4986-8f5e-fd17399aeee9","task":"02ef48f9-d019-7fb0-1aa4-5073141bdc82","checkpoint":"1f2043ff-c5c4-6307-8002-c65223d4e94a","step":3,"shape":"35c5a6d39981","thread":"mirror"}
{"at":1798628326.533016,"event":"succeeded","status":"done","attempt":1}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6e756c6c00', NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (23, 'da50d1fd-2f03-4fa2-81da-15200df5bbb9', 'a:undo', '["mirrored"]', 'undo', 'da50d1fd-2f03-4fa2-81da-15200df5bbb9', 'd328adfd-6192-4810-b8af-231b174127b3', 'done', 0, 1, 1, 0, 0, 0, 0, 0, '', '', '2ccd1640cf9c 7729 241175 5/2', 'mirrored', NULL, NULL, 1798628326.5424666, 1798628326.5439632, 1798628326.542322, 1798628326.542322, 0, 1798628328.5424666, 0, 9079793154594685164, '{"at":1798628326.542467,"event":"intent","status":"running","attempt":1,"key":"da50d1fd-2f03-4fa2-81da-15200df5bbb9","task":"abc6112a-5b22-8615-2f0e-7a790f757b79","checkpoint":"1f2043ff-c5de-6c67-8003-08f45bc77e2d","step":4,"shape":"35c5a6d39981","thread":"mirror"}
{"at":1798628326.543963,"event":"succeeded","status":"done","attempt":1}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6e756c6c00', NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (19, '86178d2f-c10b-48eb-90f3-90b845803537', 'b', '["mirrored"]', 'reversible', '86178d2f-c10b-48eb-90f3-90b845803537', NULL, 'undone', 0, 1, 1, 1, 0, 0, 0, 0, 'mirrored', '', '2ccd1640cf9c 7729 241175 1/2', 'mirrored', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', NULL, 1798628326.4300683, 1798628326.554751, 1798628326.429611, 1798628326.429611, 0, 1798628328.4300683, 0, 7430221690911235363, '{"at":1798628326.430068,"event":"intent","status":"running","attempt":1,"key":"86178d2f-c10b-48eb-90f3-90b845803537","task":"9739e90e-3399-a225-0b5d-7212957a76e0","checkpoint":"1f2043ff-c4c8-63a6-8002-1dc63a3465dd","step":3,"shape":"e757eecc77dd"}
{"at":1798628326.434056,"event":"succeeded","status":"done","attempt":1}
{"at":1798628326.4515,"event":"committed","status":"done","attempt":1}
{"at":1798628326.500101,"event":"mirroring","status":"done","attempt":1}
{"at":1798628326.5297,"event":"undo","status":"undoing","attempt":1}
{"at":1798628326.534258,"event":"undone","status":"undone","attempt":1}
{"at":1798628326.554751,"event":"mirrored","status":"undone","attempt":1}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6d73677061636b0081a8726563656970747391a7726370742d3134', '\x627974657300617320697420776173');
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (18, 'd328adfd-6192-4810-b8af-231b174127b3', 'a', '["mirrored"]', 'reversible', 'd328adfd-6192-4810-b8af-231b174127b3', NULL, 'undone', 0, 1, 1, 1, 0, 0, 0, 0, 'mirrored', '', '2ccd1640cf9c 7729 241175 0/2', 'mirrored', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', NULL, 1798628326.4121392, 1798628326.554751, 1798628326.410374, 1798628326.410374, 0, 1798628328.4121392, 0, 8064424242996571174, '{"at":1798628326.412139,"event":"intent","status":"running","attempt":1,"key":"d328adfd-6192-4810-b8af-231b174127b3","task":"a3614458-ad5d-72b1-6f49-41bc483e3b69","checkpoint":"1f2043ff-c495-6705-8001-6ad6768fcd33","step":2,"shape":"e757eecc77dd"}
{"at":1798628326.417631,"event":"succeeded","status":"done","attempt":1}
{"at":1798628326.4515,"event":"committed","status":"done","attempt":1}
{"at":1798628326.500101,"event":"mirroring","status":"done","attempt":1}
{"at":1798628326.540502,"event":"undo","status":"undoing","attempt":1}
{"at":1798628326.545236,"event":"undone","status":"undone","attempt":1}
{"at":1798628326.554751,"event":"mirrored","status":"undone","attempt":1}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6d73677061636b0081a8726563656970747391a7726370742d3133', '\x627974657300617320697420776173');
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (20, 'ddd2266b-6699-4e32-99b4-42d3b4a02755', 'c', '["mirrored"]', 'reversible', 'ddd2266b-6699-4e32-99b4-42d3b4a02755', NULL, 'undone', 0, 1, 1, 1, 0, 0, 0, 0, 'mirrored', '', '2ccd1640cf9c 7729 241175 2/2', 'mirrored', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', NULL, 1798628326.4421468, 1798628326.554751, 1798628326.441772, 1798628326.441772, 0, 1798628328.4421468, 0, 7687888392875201769, '{"at":1798628326.442147,"event":"intent","status":"running","attempt":1,"key":"ddd2266b-6699-4e32-99b4-42d3b4a02755","task":"36c7d347-6494-d2ba-c94c-76398f28e75f","checkpoint":"1f2043ff-c4e9-6d84-8003-e0aadf738c64","step":4,"shape":"e757eecc77dd"}
{"at":1798628326.444474,"event":"succeeded","status":"done","attempt":1}
{"at":1798628326.4515,"event":"committed","status":"done","attempt":1}
{"at":1798628326.500101,"event":"mirroring","status":"done","attempt":1}
{"at":1798628326.513601,"event":"undo","status":"undoing","attempt":1}
{"at":1798628326.522427,"event":"undone","status":"undone","attempt":1}
{"at":1798628326.554751,"event":"mirrored","status":"undone","attempt":1}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', '\x6d73677061636b0081a8726563656970747391a7726370742d3135', '\x627974657300617320697420776173');
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (24, 'f876289c-2c02-4514-8c9c-08d00e5f3984', 'a', '["tried often"]', 'irreversible', 'c60938d2-5d67-4e23-a08c-2a11657bbd17', NULL, 'failed', 44, 45, 0, 1, 0, 0, 0, 0, '', '', '2ccd1640cf9c 7729 241175 50/2', 'tried often', '7660bbc1bf5065bae964e70c1e4d2f2485f506e396aefe36289b8fb6568ba27b', 'Refused', 1798628326.5958562, 1798628328.589318, 1798628328.581247, 1798628328.581247, 0, 1798628330.5819926, 0, 8732029414839376609, '{"at":1798628326.595856,"event":"intent","status":"running","attempt":1,"key":"f876289c-2c02-4514-8c9c-08d00e5f3984","task":"3914d3e2-f7eb-8245-0963-82d0fa41a9ac","checkpoint":"1f2043ff-c640-62bd-8000-09f0a0d5879c","step":1,"shape":"be9ae783eeeb"}
{"at":1798628326.595856,"event":"folded","status":"running","attempt":1,"dropped":60,"pages":0}
{"at":1798628327.992255,"event":"refused","status":"failed","attempt":31,"error":"Refused"}
{"at":1798628328.025659,"event":"intent","status":"running","attempt":32,"key":"89c4fc1f-03c0-4ba0-ae1f-8712ce4b46fd","task":"2459cbbd-e7e2-3b05-74ea-3b4843de147e","checkpoint":"1f2043ff-d3ec-6f8f-803e-763278fce1f0","step":63,"shape":"be9ae783eeeb"}
{"at":1798628328.031977,"event":"refused","status":"failed","attempt":32,"error":"Refused"}
{"at":1798628328.065041,"event":"intent","status":"running","attempt":33,"key":"217962b8-f1c7-4ab0-9274-3ca91ed673c8","task":"e7f51af7-d577-8c26-fa22-6bff6e8f14d9","checkpoint":"1f2043ff-d44e-6105-8040-71f5f5a9d8bb","step":65,"shape":"be9ae783eeeb"}
{"at":1798628328.07223,"event":"refused","status":"failed","attempt":33,"error":"Refused"}
{"at":1798628328.106888,"event":"intent","status":"running","attempt":34,"key":"8d93750a-5aaf-4395-8442-5de139cbf140","task":"1afb5cd7-e63d-7bf5-bd15-6351f712cbd6","checkpoint":"1f2043ff-d4b2-67ab-8042-fafdcc402139","step":67,"shape":"be9ae783eeeb"}
{"at":1798628328.11505,"event":"refused","status":"failed","attempt":34,"error":"Refused"}
{"at":1798628328.151318,"event":"intent","status":"running","attempt":35,"key":"b27c9dc5-f5d4-4b13-b73e-810a7fe87968","task":"b8fe3a5e-d09c-1882-3d2c-aa5ae052d7e9","checkpoint":"1f2043ff-d51c-6c47-8044-7c23bca84f78","step":69,"shape":"be9ae783eeeb"}
{"at":1798628328.158575,"event":"refused","status":"failed","attempt":35,"error":"Refused"}
{"at":1798628328.192086,"event":"intent","status":"running","attempt":36,"key":"aafd8b1d-78c7-4e4c-8cdc-991ac500bd83","task":"185beec6-3e82-9e48-7aa1-3d6222d4cf07","checkpoint":"1f2043ff-d57f-6e4d-8046-e79802ea0070","step":71,"shape":"be9ae783eeeb"}
{"at":1798628328.202221,"event":"refused","status":"failed","attempt":36,"error":"Refused"}
{"at":1798628328.23791,"event":"intent","status":"running","attempt":37,"key":"5ee05e57-9ae3-4045-ae43-93e64bdb013b","task":"a1a19be2-3fc5-8ed2-7785-ea27ebef96c5","checkpoint":"1f2043ff-d5f3-61fa-8048-4a1d97029e39","step":73,"shape":"be9ae783eeeb"}
{"at":1798628328.244985,"event":"refused","status":"failed","attempt":37,"error":"Refused"}
{"at":1798628328.281325,"event":"intent","status":"running","attempt":38,"key":"2da24975-e568-41e4-968d-3b9beb955498","task":"622b3a37-7d78-3897-8a0f-af12b80093db","checkpoint":"1f2043ff-d65c-6e77-804a-f6f46218a2d2","step":75,"shape":"be9ae783eeeb"}
{"at":1798628328.288754,"event":"refused","status":"failed","attempt":38,"error":"Refused"}
{"at":1798628328.324019,"event":"intent","status":"running","attempt":39,"key":"5ee46fbc-f8ed-409d-9d51-3189497ba8a9","task":"7d9b5b61-6b1f-51d9-4e54-53612b2344a4","checkpoint":"1f2043ff-d6c4-66cf-804c-207066d917a9","step":77,"shape":"be9ae783eeeb"}
{"at":1798628328.331616,"event":"refused","status":"failed","attempt":39,"error":"Refused"}
{"at":1798628328.365709,"event":"intent","status":"running","attempt":40,"key":"4f6e9b49-fa11-4b75-a6be-3d6124a7c4d7","task":"3d775c2a-636c-f032-c843-fc587b0671d6","checkpoint":"1f2043ff-d72b-6b84-804e-d995b0ac44bc","step":79,"shape":"be9ae783eeeb"}
{"at":1798628328.372721,"event":"refused","status":"failed","attempt":40,"error":"Refused"}
{"at":1798628328.40521,"event":"intent","status":"running","attempt":41,"key":"f26165d3-7fec-4dde-8c64-d93645f8fe9d","task":"81734fd8-9426-9766-bdca-f7ed53cb1d80","checkpoint":"1f2043ff-d78c-69a0-8050-1bc7c15a065b","step":81,"shape":"be9ae783eeeb"}
{"at":1798628328.413763,"event":"refused","status":"failed","attempt":41,"error":"Refused"}
{"at":1798628328.446287,"event":"intent","status":"running","attempt":42,"key":"9e81abe8-0fac-45ab-ad28-0b955ff5dd2e","task":"cf25e683-11eb-2a15-2d41-a0d4f7313a08","checkpoint":"1f2043ff-d7ef-6ad0-8052-d5faceea9044","step":83,"shape":"be9ae783eeeb"}
{"at":1798628328.453602,"event":"refused","status":"failed","attempt":42,"error":"Refused"}
{"at":1798628328.48882,"event":"intent","status":"running","attempt":43,"key":"cac5bec6-fc05-49e6-9bdf-2ded116ed492","task":"6fef0431-337e-18b5-932d-d149789a0db7","checkpoint":"1f2043ff-d853-6d1b-8054-546fe332e5eb","step":85,"shape":"be9ae783eeeb"}
{"at":1798628328.498058,"event":"refused","status":"failed","attempt":43,"error":"Refused"}
{"at":1798628328.53786,"event":"intent","status":"running","attempt":44,"key":"96725137-6a02-42c8-9c0b-f3a1f48f760c","task":"b6090d59-7c70-46aa-b24d-77b854e033eb","checkpoint":"1f2043ff-d8cc-6dec-8056-8bd29abd7497","step":87,"shape":"be9ae783eeeb"}
{"at":1798628328.544067,"event":"refused","status":"failed","attempt":44,"error":"Refused"}
{"at":1798628328.581993,"event":"intent","status":"running","attempt":45,"key":"c60938d2-5d67-4e23-a08c-2a11657bbd17","task":"f3fa886a-5ee1-7a75-7515-494cec443d08","checkpoint":"1f2043ff-d935-65ce-8058-cac9a285afca","step":89,"shape":"be9ae783eeeb"}
{"at":1798628328.589318,"event":"refused","status":"failed","attempt":45,"error":"Refused"}
', '\x6d73677061636b0081a66261736b657483a46974656daf6372c3a86d65206272c3bb6cc3a965a563656e7473cd01c2a56b696c6f73cb3fd0000000000000', NULL, NULL);
INSERT INTO dumped_ledger.guardednodes_entries OVERRIDING SYSTEM VALUE VALUES (25, 'c8bc0c64-5e1c-4471-8124-be53b8fca67d', 'pay', '["t","turn-1","e160b6e20a1e39b4641177ff1630d48726f6ac8d81843aace0734e578e8f7030"]', 'tool', 'c8bc0c64-5e1c-4471-8124-be53b8fca67d', NULL, 'in_doubt', 0, 1, 1, 0, 0, 0, 0, 0, '', '', '2ccd1640cf9c 7729 241175 51/2', 't', 'e160b6e20a1e39b4641177ff1630d48726f6ac8d81843aace0734e578e8f7030', 'ConnectionError', 1798628328.6547313, 1798628328.6613274, 1798628328.653512, 1798628328.653512, 1798628328.66109, 1798628330.6547313, 0, 4938431696523351199, '{"at":1798628328.654731,"event":"intent","status":"running","attempt":1,"key":"c8bc0c64-5e1c-4471-8124-be53b8fca67d","task":"54481b53-7380-3746-2dea-ea45ae316431","checkpoint":"1f2043ff-d9c7-61d5-8000-394ac32eb7ac","step":1,"shape":"be9ae783eeeb"}
{"at":1798628328.661327,"event":"lost","status":"in_doubt","attempt":1,"error":"ConnectionError"}
', '\x6d73677061636b0082a2746fa353616da563656e7473cd01f4', NULL, NULL);
INSERT INTO dumped_ledger.guardednodes_format VALUES (1);
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('8b153fd4-bb98-4ced-9614-a4eb7135e603', '5b65c445-a041-4045-b996-d5cb9739c1c8');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('annex/a15344ff-298d-4b92-b90c-5ca0e68a9c16', '{"strays": [], "key_kept": 0, "disputed": null, "alert": ""}');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('339bc64e-f58b-437a-b336-e8b0344c0537', '9457a2af-9ec8-418b-ac07-de76a9094543');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('a53d39b8-a281-41c0-b912-b2008672a927', '8776da34-c5cc-4370-a58e-b59e902e361f');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('cfaf652f-49d3-4fa8-8fa4-f2199bba8281', '6c6a5081-20ac-45ed-a2ed-4bee2eeec3e4');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('c3062edc-0dd5-4600-a505-3d0f3bb52885', '3111d8af-2755-461a-9174-87faf6aa8a4d');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('stop/3111d8af-2755-461a-9174-87faf6aa8a4d/62d6c2330036f64bcf71b95791743d6c', '{"thread":"denied","checkpoint":"1f2043ff-bd92-69a6-8000-620445bf540e","task":"97a9ddab-7b18-72ab-a190-bae5c309589a","root_checkpoint":"1f2043ff-bd92-69a6-8000-620445bf540e","root_task":"97a9ddab-7b18-72ab-a190-bae5c309589a","state":"stopped","attempt":1,"since":1798628325.684582,"tries":0,"is_reported":true,"shape":"be9ae783eeeb","from_context":[]}');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('c83baeae-ee93-4a62-858a-267054106e9e', '5f42a5c4-6f62-45ea-a8f7-9f1bacc71606');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('stop/5f42a5c4-6f62-45ea-a8f7-9f1bacc71606/c6760e80e3327f820f2eb88a7451e21d', '{"thread":"doubt","checkpoint":"1f2043ff-be5b-6f7a-8000-36b787655184","task":"b512efc4-5a5e-6b69-ca37-50adeb113f5a","root_checkpoint":"1f2043ff-be5b-6f7a-8000-36b787655184","root_task":"b512efc4-5a5e-6b69-ca37-50adeb113f5a","state":"stopped","attempt":1,"since":1798628325.76972,"tries":0,"is_reported":true,"shape":"be9ae783eeeb","from_context":[]}');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('stop/5f42a5c4-6f62-45ea-a8f7-9f1bacc71606/9033e055b17047ce21c7cea5d5931fc8', '{"thread":"doubt again","checkpoint":"1f2043ff-bee2-665a-8000-f3c1478c6da2","task":"09075679-5a80-f54b-5828-eaa5c77308a4","root_checkpoint":"1f2043ff-bee2-665a-8000-f3c1478c6da2","root_task":"09075679-5a80-f54b-5828-eaa5c77308a4","state":"stopped","attempt":1,"since":1798628325.823227,"tries":0,"is_reported":true,"shape":"be9ae783eeeb","from_context":[]}');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('00a4ffa0-d0bc-4eb4-93f1-15e525bf4e96', 'd3881e66-d83a-4855-a846-a0e990e0312d');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('stop/d3881e66-d83a-4855-a846-a0e990e0312d/d31e014808ecdd2af298adba9ed7b502', '{"thread":"settled","checkpoint":"1f2043ff-bf51-666a-8000-7f002ea25905","task":"81c05f77-4c79-cfd7-69d5-58778aea8582","root_checkpoint":"1f2043ff-bf51-666a-8000-7f002ea25905","root_task":"81c05f77-4c79-cfd7-69d5-58778aea8582","state":"stopped","attempt":1,"since":1798628325.866886,"tries":0,"is_reported":true,"shape":"be9ae783eeeb","from_context":[]}');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('stop/d3881e66-d83a-4855-a846-a0e990e0312d/021ce8e85237d1ec345c78d133da6e4a', '{"thread":"settled again","checkpoint":"1f2043ff-bfd0-6ed4-8000-689aa98d0bf0","task":"05e1c531-de9b-d9c5-0ac0-e21ef887d1ce","root_checkpoint":"1f2043ff-bfd0-6ed4-8000-689aa98d0bf0","root_task":"05e1c531-de9b-d9c5-0ac0-e21ef887d1ce","state":"stopped","attempt":1,"since":1798628325.922469,"tries":0,"is_reported":true,"shape":"be9ae783eeeb","from_context":[]}');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('4f449fb4-59d3-4131-9ba8-ed21853585dd', '8eb050c9-e56a-4170-ad79-88d9372c1491');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('833d1ebf-cd09-48de-9e69-cca919bf9f15', '9b85af86-ea5d-4c31-ac2a-61fa53ac18cd');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('2214511a-0952-4933-b6d4-70b35b41fafd', 'fdf0d5bc-ab8e-4d6d-9689-98df0dbea415');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('e011a6c7-878c-42ba-9242-0ded17e82ab8', '1aff301f-a358-4299-af33-3bedb81220f8');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('974958f3-fe1f-4d4c-88e3-a4907271b19f', '21917e97-cd65-43d5-90ab-6b84504e7781');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('94f4a6a8-74dd-4dca-99c5-ef005ec91bbc', '2479f69b-139d-41db-bd40-d8e62cd4bcbd');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('6f155dff-84ae-40fb-a294-c1c1dcbd2358', 'd328adfd-6192-4810-b8af-231b174127b3');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('9b6cbfa2-2051-4007-9da0-39c6f86c3390', '86178d2f-c10b-48eb-90f3-90b845803537');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('e6c75730-e229-4c98-9c8b-dd2d7965cbad', 'ddd2266b-6699-4e32-99b4-42d3b4a02755');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('bafbbbcd-4b97-4c84-af18-fbdab4e72e70', 'c60938d2-5d67-4e23-a08c-2a11657bbd17');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('b83c35e2-07da-4b6c-954f-1908231380a0', '["turn-1", "turn-1", null]');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('e7323129-0ed2-4363-be97-97c864ff0318', '"turn-1"');
INSERT INTO dumped_ledger.guardednodes_marks VALUES ('stop/c8bc0c64-5e1c-4471-8124-be53b8fca67d/e3b98a4da31a127d4bde6e43033f66ba', '{"thread":"t","checkpoint":"1f2043ff-d9c7-61d5-8000-394ac32eb7ac","task":"54481b53-7380-3746-2dea-ea45ae316431","root_checkpoint":"1f2043ff-d9c7-61d5-8000-394ac32eb7ac","root_task":"54481b53-7380-3746-2dea-ea45ae316431","state":"stopped","attempt":1,"since":1798628328.654731,"tries":0,"is_reported":true,"shape":"be9ae783eeeb","from_context":[]}');
SELECT pg_catalog.setval('dumped_ledger.guardednodes_entries_seq_seq', 25, true);
ALTER TABLE ONLY dumped_ledger.guardednodes_entries
    ADD CONSTRAINT guardednodes_entries_id_key UNIQUE (id);
ALTER TABLE ONLY dumped_ledger.guardednodes_entries
    ADD CONSTRAINT guardednodes_entries_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY dumped_ledger.guardednodes_marks
    ADD CONSTRAINT guardednodes_marks_pkey PRIMARY KEY (id);
CREATE INDEX guardednodes_open ON dumped_ledger.guardednodes_entries USING btree (seq) WHERE ((status = ANY (ARRAY['running'::text, 'in_doubt'::text, 'undoing'::text])) OR (decision = ANY (ARRAY['committing'::text, 'rolling_back'::text, 'mirroring'::text])) OR ((status = 'failed'::text) AND (replace(history, '"event":"late_success"'::text, ''::text) <> history)));
