oversubscription: 4
